# Deploys ../template.yaml, so that the stack is defined once. A checkout after `make dist` has that file and ../dist,
# and so has the release's archive of this module.

data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  zip_path = "${path.module}/../dist/manifest-guard-lambda.zip"
  template = replace(
    file("${path.module}/../template.yaml"),
    "CodeUri: dist/manifest-guard-lambda.zip",
    "CodeUri: s3://${var.artifact_bucket}/${aws_s3_object.zip.key}",
  )
  locations = [
    for item in var.result_locations : regex("^s3://(?P<bucket>[^/]+)/(?P<prefix>(?:.*/)?)=?(?P<attach>[^/]*)$", item)
  ]
  region  = data.aws_region.current.region
  outputs = aws_cloudformation_stack.guard.outputs
}

# The keys change with the contents, or CloudFormation would see no change. The old objects stay until the update is
# over, since a rollback needs them.
resource "aws_s3_object" "zip" {
  bucket = var.artifact_bucket
  key    = "${var.name}/${filesha256(local.zip_path)}.zip"
  source = local.zip_path

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_s3_object" "template" {
  bucket = var.artifact_bucket
  key    = "${var.name}/${sha256(local.template)}.yaml"

  # It holds no secret. This keeps its two thousand lines out of each plan.
  content = sensitive(local.template)

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "guard" {
  name         = var.name
  template_url = "https://s3.${local.region}.${data.aws_partition.current.dns_suffix}/${var.artifact_bucket}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  tags         = var.tags

  parameters = merge(var.parameters, {
    ResultLocations     = join(",", var.result_locations)
    Attach              = "none"
    Writers             = join(",", var.writers)
    DataBuckets         = join(",", var.data_buckets)
    PermissionsBoundary = var.permissions_boundary
    Architecture        = trimspace(file("${path.module}/../dist/architecture"))
  })
}

data "external" "lock" {
  program = concat([
    var.cli, "policy", "--offline",
    "--region", local.region,
    "--watch", join(",", [for location in local.locations : "s3://${location.bucket}/${location.prefix}"]),
    "--writers", join(",", var.writers),
    "--guard-role", local.outputs["GuardRoleArn"],
    "--verify-role", local.outputs["VerifyRoleArn"],
    "--canary-role", local.outputs["CanaryRoleArn"],
  ], var.lock_flags)
}
