# A bucket whose notifications and policy Terraform owns, guarded as docs/deploying.md shows it.

variable "cli" { type = string }
variable "writers" { type = list(string) }

provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}

# The test creates the bucket. The provider would read its tags from a host name that is not the emulator's.
locals {
  bucket = "owned-by-terraform"
}

module "guard" {
  source           = "./manifest-guard/terraform"
  name             = "terra"
  result_locations = ["s3://${local.bucket}/athena/", "s3://${local.bucket}/env=prod/"]
  writers          = var.writers
  artifact_bucket  = "terra-results"
  cli              = var.cli
  parameters       = { LogRetentionDays = 7 }
  # The stand-in's Athena writes directly, as the first writer.
  lock_flags = ["--allow-direct", var.writers[0]]
}

resource "aws_s3_bucket_notification" "results" {
  bucket = local.bucket

  dynamic "queue" {
    for_each = module.guard.notification_rules[local.bucket]
    content {
      id            = queue.value.id
      queue_arn     = queue.value.queue_arn
      events        = queue.value.events
      filter_prefix = queue.value.filter_prefix
    }
  }
}

data "aws_iam_policy_document" "results" {
  source_policy_documents = [module.guard.lock_policies[local.bucket]]
}

resource "aws_s3_bucket_policy" "results" {
  bucket = local.bucket
  policy = data.aws_iam_policy_document.results.json
}
