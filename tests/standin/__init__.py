"""Simulated AWS on loopback, for running the real binaries. It needs only the standard library.

    wire      the HTTP server
    bucket    objects, their versions and their events
    s3        S3's calls
    query     what Athena says of a query
    cloud     the endpoint: every other service, the call log, delays and faults
    glue      the same with Glue's tables and partitions
    function  a process behind the Lambda Runtime API
    world     an account with Athena, buckets and a deployed guard
    scenes    steps that many tests share

To add a call, subclass `Cloud` (or `S3`, named by the subclass's `S3` attribute) with a method named after it, and
pass `World(cloud=MyCloud())`. A test module does that by defining its own `cloud` fixture. A service with REST paths
also extends `Cloud.route`.
"""
