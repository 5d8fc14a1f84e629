output "notification_rules" {
  description = "By bucket, the queue blocks to put in your aws_s3_bucket_notification."
  value = {
    for bucket in distinct(local.locations[*].bucket) : bucket => [
      for index, location in local.locations : {
        id        = "terraform-${var.name}-${index + 1}"
        queue_arn = local.outputs["QueueArn"]
        events    = ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]
        # S3 takes a filter in the form encoding that keys have in events.
        filter_prefix = replace(urlencode(location.prefix), "%2F", "/")
      } if location.bucket == bucket && contains(["", "none"], location.attach)
    ]
  }
}

output "lock_policies" {
  description = "By bucket, a policy document with the lock's statements, for source_policy_documents."
  value       = data.external.lock.result
}

output "stack_outputs" {
  description = "The stack's outputs, such as ReaderPolicyArn, VerifyFunction and GuardAlertTopic."
  value       = local.outputs
}
