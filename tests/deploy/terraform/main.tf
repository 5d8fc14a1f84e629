# A bucket that Terraform owns, guarded as docs/deploying.md shows it.

variable "cli" { type = string }
variable "writers" { type = list(string) }

provider "aws" {
  s3_use_path_style       = true
  skip_metadata_api_check = true
}

resource "aws_s3_bucket" "results" {
  bucket        = "owned-by-terraform"
  force_destroy = true
}

module "guard" {
  source           = "./manifest-guard/terraform"
  name             = "terra"
  result_locations = ["s3://${aws_s3_bucket.results.bucket}/athena/", "s3://${aws_s3_bucket.results.bucket}/env=prod/"]
  writers          = var.writers
  artifact_bucket  = "terra-results"
  cli              = var.cli
  parameters       = { LogRetentionDays = 7 }
  # The stand-in's Athena writes directly, as the first writer.
  lock_flags = ["--allow-direct", var.writers[0]]
}

resource "aws_s3_bucket_notification" "results" {
  bucket = aws_s3_bucket.results.id

  dynamic "queue" {
    for_each = module.guard.notification_rules[aws_s3_bucket.results.bucket]
    content {
      id            = queue.value.id
      queue_arn     = queue.value.queue_arn
      events        = queue.value.events
      filter_prefix = queue.value.filter_prefix
    }
  }
}

data "aws_iam_policy_document" "results" {
  source_policy_documents = [module.guard.lock_policies[aws_s3_bucket.results.bucket]]
}

resource "aws_s3_bucket_policy" "results" {
  bucket = aws_s3_bucket.results.id
  policy = data.aws_iam_policy_document.results.json
}
