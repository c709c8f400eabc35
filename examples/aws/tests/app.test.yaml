# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: the role waits for the bucket and the queue, and may use both
steps:
  - apply: App/thumbnails
    expect:
      keys: [files, jobs]
      children:
        files:
          spec:
            versioning: {status: Enabled}
        jobs:
          spec: {queueName: default_thumbnails, visibilityTimeout: "120"}

  - status:
      files:
        ackResourceMetadata: {arn: "arn:aws:s3:::files"}
      jobs:
        queueARN: arn:aws:sqs:eu-west-1:123456789012:jobs
    expect:
      keys: [files, jobs, role]
      conditions:
        Ready: False

  - ready: [files, jobs, role]
    expect:
      conditions:
        Ready: True
      snapshot: ready

  # An update is not an outage, and it is not done until the queue says so.
  - edit:
      spec: {jobSeconds: 300}
    expect:
      conditions:
        Ready: {status: True, current: false}
        UpToDate: {status: False, message: jobs}

  - ready: [jobs]
    expect:
      conditions:
        Ready: True
