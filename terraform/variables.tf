variable "name" {
  description = "The stack's name."
  type        = string
  default     = "manifest-guard"

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9-]{0,56}$", var.name))
    error_message = "name must be a letter and then up to 56 letters, digits and -."
  }
}

variable "result_locations" {
  description = <<-EOT
    Up to 10 query result locations, such as s3://results/athena/. You add each one's rule from the output
    notification_rules, unless it ends in =TOPIC_ARN for a topic that gets its events, or in =bucket for a bucket
    whose notifications Terraform does not own.
  EOT
  type        = list(string)

  validation {
    condition = length(var.result_locations) >= 1 && length(var.result_locations) <= 10 && alltrue([
      for item in var.result_locations :
      can(regex("^s3://[a-z0-9.-]{3,63}/([^*?$,\"\\\\/]+/)*(=none|=bucket|=arn:[^/,]+)?$", item))
    ])
    error_message = "result_locations must be 1 to 10 locations like s3://results/athena/, each with its final slash."
  }
}

variable "writers" {
  description = "Who runs queries there: role or user ARNs, unique ids, or *."
  type        = list(string)

  validation {
    condition     = length(var.writers) > 0
    error_message = "writers must name at least one writer."
  }
}

variable "data_buckets" {
  description = "Buckets that queries write data to outside the result locations. Another account's is NAME=ACCOUNT_ID."
  type        = list(string)
  default     = []
}

variable "artifact_bucket" {
  description = "A bucket in this region for the Lambda zip and the template. Whoever can write to it can replace the guard."
  type        = string
}

variable "permissions_boundary" {
  description = "The ARN of a managed policy to set as the permissions boundary of each of the stack's roles."
  type        = string
  default     = ""
  nullable    = false
}

variable "parameters" {
  description = "Any other parameter of the template, such as AlertEmail or Mode."
  type        = map(string)
  default     = {}

  validation {
    condition = length(setintersection(keys(var.parameters), [
      "ResultLocations", "ResultsBucket", "ResultsPrefix", "Attach", "EventTopicArn",
      "Writers", "DataBuckets", "PermissionsBoundary", "Architecture",
    ])) == 0
    error_message = "parameters cannot hold the locations, writers, data buckets, boundary or architecture: the module sets those."
  }
}

variable "lock_flags" {
  description = "More flags for `manifest-guard policy`, such as [\"--keep-versions\"]."
  type        = list(string)
  default     = []
}

variable "cli" {
  description = "The manifest-guard program of the same release. It prints the lock's statements, and calls no AWS API."
  type        = string
  default     = "manifest-guard"
}

variable "tags" {
  description = "Tags for the stack, which CloudFormation passes on to its resources."
  type        = map(string)
  default     = {}
}
