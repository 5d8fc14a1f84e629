# Inside braces, a name such as "AWS::AccountId" needs its quotes: Terraform's provider cannot parse it without.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: manifest-guard, which guards Amazon Athena's query results in existing S3 buckets

Parameters:
  ResultLocations:
    Type: String
    Default: ""
    Description: >-
      Up to 10 query result locations in this account and region, comma-separated, such as s3://results/athena/.
      Add =bucket, =none or =TOPIC_ARN to one that is not attached as Attach says.
    # The prefixes go into ARNs and comma-separated lists, where these characters have a meaning.
    AllowedPattern: '^$|^( *s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]/[^*?$,"\\]*(,(?! *$)|$)){1,10}$'
    ConstraintDescription: must be at most 10 locations like s3://results/athena/ between commas, with none of * ? $ " \
  ResultsBucket:
    Type: String
    Default: ""
    Description: With ResultsPrefix, another way to give a single result location. Leave it empty with ResultLocations.
    AllowedPattern: '^$|^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$'
    ConstraintDescription: must be a bucket's name, without s3:// or a path
  ResultsPrefix:
    Type: String
    Default: ""
    Description: The query result location in ResultsBucket, such as athena/. Empty watches the whole bucket.
    AllowedPattern: '^([^*?$,"\\/\s][^*?$,"\\/]*/)*$'
    MaxLength: 256
    ConstraintDescription: must be like athena/results/, with a final slash, no leading one, and none of * ? $ , " \
  DataBuckets:
    Type: String
    Default: ""
    Description: >-
      Buckets that queries write data to outside the result locations, comma-separated. They are only listed.
      Give another account's as NAME=ACCOUNT_ID.
    AllowedPattern: '^$|^( *[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](=\d{12})? *(,(?!$)|$))+$'
    ConstraintDescription: must be NAME or NAME=ACCOUNT_ID between commas, without s3://, a path or an empty item
  Writers:
    Type: String
    Description: Who runs queries there, comma-separated, as role or user ARNs or unique ids. * alone is anyone.
    AllowedPattern: '^.*[^\s,].*$'
    ConstraintDescription: must name at least one writer
  Readers:
    Type: String
    Default: ""
    Description: Who else may read manifests, in the form of Writers. Needs a trail of the buckets' data events.
  AlertOnDeniedWrites:
    Type: String
    Default: "false"
    Description: Report the writes that the bucket policy refuses, as Readers also does. Needs a trail of data events.
    AllowedValues: ["false", "true"]
  Workgroups:
    Type: String
    Default: ""
    Description: The workgroups whose queries may write there, comma-separated. Empty allows any.
    AllowedPattern: '^[A-Za-z0-9._, -]*$'
    ConstraintDescription: must be workgroup names between commas
  Mode:
    Type: String
    Default: quarantine
    Description: alert never touches the bucket, quarantine undoes forgeries, strict can remove Athena's own manifests.
    AllowedValues: [alert, quarantine, strict]
  Attach:
    Type: String
    Default: bucket
    Description: bucket adds a rule to the bucket's notifications, topic subscribes to EventTopicArn, none does neither.
    AllowedValues: [bucket, topic, none]
  EventTopicArn:
    Type: String
    Default: ""
    Description: With Attach=topic, the SNS topic that already gets the bucket's events.
    AllowedPattern: '^$|^arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[A-Za-z0-9_-]+$'
    ConstraintDescription: must be the ARN of a standard SNS topic
  ResultsKmsKeys:
    Type: String
    Default: ""
    Description: The customer keys that encrypt query results, as comma-separated key ARNs.
    AllowedPattern: '^$|^( *arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+ *(,(?!$)|$))+$'
    ConstraintDescription: must be key ARNs between commas; IAM cannot grant an alias or a bare id
  VaultKmsKey:
    Type: String
    Default: ""
    Description: The ARN of a key for the vault. Empty uses the stack's own key.
    AllowedPattern: '^$|^arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+$'
    ConstraintDescription: must be a key ARN; IAM cannot grant an alias or a bare id
  RecordRetentionDays:
    Type: Number
    Default: 400
    Description: How long records, seals and receipts are kept. A result that outlives them cannot be verified.
    MinValue: 45
  EvidenceRetentionDays:
    Type: Number
    Default: 400
    Description: How long forged bytes and reports are kept.
    MinValue: 30
  LogRetentionDays:
    Type: Number
    Default: 90
    Description: How long the functions' logs are kept.
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 400, 731, 1827, 3653]
  LogLevel:
    Type: String
    Default: warn
    Description: debug also logs each step of each event, with no SQL and no secret.
    AllowedValues: [warn, debug]
  AlertEmail:
    Type: String
    Default: ""
    Description: An address for alerts and alarms. It gets none until it confirms the subscription.
    AllowedPattern: '^$|^[^@\s,;]+@[^@\s,;]+\.[^@\s,;]+$'
    ConstraintDescription: must be one email address
  SlackSecretArn:
    Type: String
    Default: ""
    Description: The Secrets Manager secret whose string is a Slack incoming webhook's URL.
    AllowedPattern: '^$|^arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:\d{12}:secret:[\w/+=.@-]+-[A-Za-z0-9]{6}$'
    ConstraintDescription: must be a secret's full ARN, never the webhook's URL
  SecurityHub:
    Type: String
    Default: "false"
    Description: Send each incident to Security Hub, which must be enabled in this account and region.
    AllowedValues: ["false", "true"]
  DocsUrl:
    Type: String
    Default: ""
    Description: Where you publish docs/, for the runbook links in alerts.
    AllowedPattern: '^$|^https://\S+$'
    ConstraintDescription: must be an https:// URL
  MaxConcurrency:
    Type: Number
    Default: 20
    Description: The most instances of the guard at once, which bounds its share of Athena's and Lambda's quotas.
    MinValue: 2
    MaxValue: 1000
  PermissionsBoundary:
    Type: String
    Default: ""
    Description: The ARN of a managed policy to set as the permissions boundary of each of the stack's roles.
    AllowedPattern: '^$|^arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[\w+=,.@/-]+$'
    ConstraintDescription: must be a managed policy's ARN
  Architecture:
    Type: String
    Default: x86_64
    Description: What the Lambda zip was built for, as dist/architecture says.
    AllowedValues: [x86_64, arm64]

Rules:
  LocationsAreGiven:
    RuleCondition: !Equals [!Ref ResultLocations, ""]
    Assertions:
      - Assert: !Not [!Equals [!Ref ResultsBucket, ""]]
        AssertDescription: ResultLocations must name at least one location
  LocationsAreGivenOnce:
    RuleCondition: !Not [!Equals [!Ref ResultLocations, ""]]
    Assertions:
      - Assert: !And [!Equals [!Ref ResultsBucket, ""], !Equals [!Ref ResultsPrefix, ""]]
        AssertDescription: With ResultLocations, pass ResultsBucket="" and ResultsPrefix=""
  TopicIsNamed:
    RuleCondition: !Equals [!Ref Attach, topic]
    Assertions:
      - Assert: !Not [!Equals [!Ref EventTopicArn, ""]]
        AssertDescription: Attach=topic needs EventTopicArn
  TopicIsUsed:
    RuleCondition: !Not [!Equals [!Ref EventTopicArn, ""]]
    Assertions:
      - Assert: !Equals [!Ref Attach, topic]
        AssertDescription: EventTopicArn needs Attach=topic

Mappings:
  Release:
    Template: {Version: 0.2.1}

Conditions:
  AttachToTopic: !Equals [!Ref Attach, topic]
  HasDataBuckets: !Not [!Equals [!Ref DataBuckets, ""]]
  HasReaders: !Not [!Equals [!Ref Readers, ""]]
  HasTrail: !Or [!Condition HasReaders, !Equals [!Ref AlertOnDeniedWrites, "true"]]
  MayUndoForgeries: !Not [!Equals [!Ref Mode, alert]]
  HasWorkgroups: !Not [!Equals [!Ref Workgroups, ""]]
  HasResultsKeys: !Not [!Equals [!Ref ResultsKmsKeys, ""]]
  HasVaultKey: !Not [!Equals [!Ref VaultKmsKey, ""]]
  HasEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasDocsUrl: !Not [!Equals [!Ref DocsUrl, ""]]
  HasSlack: !Not [!Equals [!Ref SlackSecretArn, ""]]
  HasSecurityHub: !Equals [!Ref SecurityHub, "true"]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  # The commas pad the list, so that each index exists.
  HasLocation2: !Not [!Equals [!Select [1, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation3: !Not [!Equals [!Select [2, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation4: !Not [!Equals [!Select [3, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation5: !Not [!Equals [!Select [4, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation6: !Not [!Equals [!Select [5, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation7: !Not [!Equals [!Select [6, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation8: !Not [!Equals [!Select [7, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation9: !Not [!Equals [!Select [8, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]
  HasLocation10: !Not [!Equals [!Select [9, !Split [",", !Sub "${ResultLocations},,,,,,,,,"]], ""]]

Globals:
  Function:
    # One binary serves every function, and picks its job by Handler.
    CodeUri: dist/manifest-guard-lambda.zip
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    MemorySize: 128
    Environment:
      Variables:
        GUARD_STACK: !Ref AWS::StackName
        GUARD_OWNER: !Ref AWS::AccountId
        GUARD_LOG_LEVEL: !Ref LogLevel

Resources:
  # ---- Setup: check the settings first, attach to the buckets last ----

  # Whatever uses a setting waits for this, so a mistake fails the deployment before a running guard is changed.
  Settings:
    Type: Custom::Settings
    # There is nothing to delete, and a function that cannot start would block the rollback.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      ServiceToken: !GetAtt SetupFunction.Arn
      ServiceTimeout: 180
      ResultLocations: !Ref ResultLocations
      ResultsBucket: !Ref ResultsBucket
      ResultsPrefix: !Ref ResultsPrefix
      Attach: !Ref Attach
      EventTopicArn: !Ref EventTopicArn
      DataBuckets: !Ref DataBuckets
      Writers: !Ref Writers
      Readers: !Ref Readers
      Workgroups: !Ref Workgroups
      ResultsKmsKeys: !Ref ResultsKmsKeys
      VaultKmsKey: !Ref VaultKmsKey
      RecordRetentionDays: !Ref RecordRetentionDays
      EvidenceRetentionDays: !Ref EvidenceRetentionDays
      SecurityHub: !Ref SecurityHub
      DocsUrl: !Ref DocsUrl
      MaxConcurrency: !Ref MaxConcurrency
      # Unread: a change runs the function, which shows that the binary suits it.
      Architecture: !Ref Architecture
      # The function refuses a zip of another release.
      Version: !FindInMap [Release, Template, Version]

  # Lists of ARNs, which a template cannot make from a list of names. They would not fit in one answer with the above.
  Arns:
    Type: Custom::Arns
    DependsOn: Settings
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      ServiceToken: !GetAtt SetupFunction.Arn
      ServiceTimeout: 180
      ResultLocations: !Ref ResultLocations
      ResultsBucket: !Ref ResultsBucket
      ResultsPrefix: !Ref ResultsPrefix
      Attach: !Ref Attach
      EventTopicArn: !Ref EventTopicArn
      DataBuckets: !Ref DataBuckets

  # The stack's rules in the buckets' notifications, and its subscriptions to the topics in ResultLocations.
  Notification:
    Type: Custom::Notification
    # Deletion runs backwards, so the rules also leave the buckets before their queue and the right to remove them go.
    DependsOn: [AttachPolicy, QueuePolicy, GuardEvents]
    Properties:
      ServiceToken: !GetAtt SetupFunction.Arn
      ServiceTimeout: 300
      ResultLocations: !Ref ResultLocations
      ResultsBucket: !Ref ResultsBucket
      ResultsPrefix: !Ref ResultsPrefix
      Attach: !Ref Attach
      EventTopicArn: !Ref EventTopicArn
      QueueArn: !GetAtt Queue.Arn

  # It names the buckets and topics from before an update too, or one that is dropped could not be detached.
  AttachPolicy:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: attach
      Roles: [!Ref SetupRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:PutBucketNotification", "sns:Subscribe", "sns:Unsubscribe"]
            Resource: !Split [",", !GetAtt Settings.AttachedArns]

  TopicSubscription:
    Type: AWS::SNS::Subscription
    Condition: AttachToTopic
    # Notification ends it, since only that knows whether an entry of ResultLocations still needs the same topic.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    DependsOn: [QueuePolicy, GuardEvents]
    Metadata:
      # The linter tries the parameter's empty default, which the rule TopicIsNamed refuses.
      cfn-lint: {config: {ignore_checks: [W1030]}}
    Properties:
      TopicArn: !Ref EventTopicArn
      Protocol: sqs
      Endpoint: !GetAtt Queue.Arn
      RawMessageDelivery: true

  SetupFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-setup
      Description: Checks the stack's settings, and attaches it to the buckets and topics that have its events
      Handler: setup
      Role: !GetAtt SetupRole.Arn
      Timeout: 120

  SetupLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-setup
      RetentionInDays: !Ref LogRetentionDays

  SetupRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: setup
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt SetupLogs.Arn
              # Any bucket's, since the settings are checked before the policy above can follow them.
              - Sid: FindOverlappingRules
                Effect: Allow
                Action: s3:GetBucketNotification
                Resource: !Sub arn:${AWS::Partition}:s3:::*

  # ---- Events ----

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      # A dead letter keeps its age, so this leaves it a week or more in the other queue.
      MessageRetentionPeriod: 604800
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        # A message waits up to 15 minutes a delivery for its query: over six hours, where Athena allows four.
        maxReceiveCount: 30

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # Nothing signs an S3 event, so whoever can send one can claim any writer.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Buckets
            Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !Split [",", !GetAtt Arns.Senders]}
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}
          - Sid: Topics
            Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !Split [",", !GetAtt Arns.Senders]}
          - !If
            - HasTrail
            - Sid: Trail
              Effect: Allow
              Principal: {Service: events.amazonaws.com}
              Action: sqs:SendMessage
              Resource: !GetAtt Queue.Arn
              Condition:
                ArnEquals: {"aws:SourceArn": !GetAtt TrailRule.Arn}
            - !Ref AWS::NoValue
          - Sid: NobodyElse
            Effect: Deny
            Principal: "*"
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnNotEquals:
                aws:SourceArn: !Split
                  - ","
                  - !If [HasTrail, !Sub "${Arns.Senders},${TrailRule.Arn}", !GetAtt Arns.Senders]
              StringNotEquals: {"aws:CalledViaLast": sqs.amazonaws.com}

  # A message planted here would reach the guard with the next redrive.
  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlySqs
            Effect: Deny
            Principal: "*"
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnNotEquals: {"aws:SourceArn": !GetAtt Queue.Arn}
              StringNotEquals: {"aws:CalledViaLast": sqs.amazonaws.com}

  TrailRule:
    Type: AWS::Events::Rule
    Condition: HasTrail
    Properties:
      Description: Refused writes and reads of manifests, from CloudTrail's data events. The guard checks the prefix.
      EventPattern:
        source: [aws.s3]
        detail-type: [AWS API Call via CloudTrail]
        detail: !If
          - HasReaders
          - $or:
              - requestParameters:
                  bucketName: !Split [",", !GetAtt Arns.ResultBucketNames]
                  key: [{suffix: -manifest.csv}]
                eventName: [GetObject]
              - requestParameters:
                  bucketName: !Split [",", !GetAtt Arns.ResultBucketNames]
                eventName: [PutObject, CopyObject, CreateMultipartUpload, CompleteMultipartUpload, DeleteObject]
                errorCode: [AccessDenied]
          - requestParameters:
              bucketName: !Split [",", !GetAtt Arns.ResultBucketNames]
            eventName: [PutObject, CopyObject, CreateMultipartUpload, CompleteMultipartUpload, DeleteObject]
            errorCode: [AccessDenied]
      Targets: [{Id: guard, Arn: !GetAtt Queue.Arn}]

  # ---- The guard ----

  GuardFunction:
    Type: AWS::Serverless::Function
    DependsOn: [VaultPolicy, VerdictTopicPolicy]
    Properties:
      FunctionName: !Sub ${AWS::StackName}-guard
      Description: Records who wrote each of Athena's results, and seals, reports or restores its manifests
      Handler: guard
      Role: !GetAtt GuardRole.Arn
      MemorySize: 1024
      Timeout: 60
      Environment:
        Variables:
          GUARD_WATCH: !GetAtt Settings.Watch
          GUARD_DATA_LOCATIONS: !If [HasDataBuckets, !GetAtt Settings.DataLocations, ""]
          GUARD_WRITERS: !Ref Writers
          GUARD_READERS: !Ref Readers
          GUARD_WORKGROUPS: !Ref Workgroups
          GUARD_MODE: !Ref Mode
          GUARD_VAULT: !Ref Vault
          GUARD_ALERT_TOPIC: !Ref AlertTopic
          GUARD_VERDICT_TOPIC: !Ref VerdictTopic
          GUARD_SELF: !GetAtt GuardRole.RoleId
          GUARD_CANARY: !GetAtt CanaryRole.RoleId
          GUARD_VERIFIER: !GetAtt VerifyRole.RoleId
          GUARD_DOCS_URL: !Ref DocsUrl

  GuardEvents:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref GuardFunction
      EventSourceArn: !GetAtt Queue.Arn
      # A larger batch needs a window, and any window can hold a quiet queue for 20 s.
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: {MaximumConcurrency: !Ref MaxConcurrency}

  GuardLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-guard
      RetentionInDays: !Ref LogRetentionDays

  # All that it takes to judge a manifest. The guard and the verify function share it.
  JudgePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read what manifest-guard needs to judge a manifest
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # The only objects in a result bucket that can be read. None of them holds rows.
          - Sid: ReadManifests
            Effect: Allow
            Action: ["s3:GetObject", "s3:GetObjectVersion"]
            Resource: !Split
              - ","
              - !Sub ["${All}*-manifest.csv", {All: !Join ["*-manifest.csv,", !Split [",", !GetAtt Arns.Locations]]}]
          # With no s3:prefix condition, because only the right to list turns a missing key's 403 into a 404.
          - Sid: InspectBuckets
            Effect: Allow
            Action: ["s3:ListBucket", "s3:ListBucketVersions", "s3:GetBucketOwnershipControls", "s3:GetBucketAcl"]
            Resource: !Split [",", !GetAtt Arns.Buckets]
          - Sid: ReadVault
            Effect: Allow
            Action: ["s3:GetObject", "s3:ListBucket"]
            Resource: [!GetAtt Vault.Arn, !Sub "${Vault.Arn}/*"]
          - Sid: DecryptVault
            Effect: Allow
            Action: kms:Decrypt
            Resource: [!GetAtt Key.Arn, !If [HasVaultKey, !Ref VaultKmsKey, !Ref AWS::NoValue]]
            Condition:
              StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}
          - !If
            - HasResultsKeys
            - Sid: DecryptResults
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Split [",", !Join ["", !Split [" ", !Ref ResultsKmsKeys]]]
              Condition:
                StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}
            - !Ref AWS::NoValue
          # Every workgroup, or a query from an unlisted one would be a denial and not a finding.
          - Sid: ReadQueries
            Effect: Allow
            Action: athena:GetQueryExecution
            Resource: !Sub arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:workgroup/*
          - Sid: NameWriters
            Effect: Allow
            Action: ["iam:ListRoles", "iam:ListUsers"]
            Resource: "*"

  GuardRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref JudgePolicy]
      Policies:
        - PolicyName: guard
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt GuardLogs.Arn
              - Sid: TakeEvents
                Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:GetQueueAttributes
                  - sqs:GetQueueUrl
                Resource: !GetAtt Queue.Arn
              - !If
                - MayUndoForgeries
                - Sid: UndoForgeries
                  Effect: Allow
                  Action: ["s3:PutObject", "s3:PutObjectAcl", "s3:DeleteObject"]
                  Resource: !Split
                    - ","
                    - !Sub
                      - ${All}*-manifest.csv
                      - All: !Join ["*-manifest.csv,", !Split [",", !GetAtt Arns.Locations]]
                - !Ref AWS::NoValue
              - Sid: ReadCanary
                Effect: Allow
                Action: ["s3:GetObject", "s3:GetObjectVersion"]
                Resource: !Split
                  - ","
                  - !Sub
                    - ${All}_manifest-guard/canary
                    - All: !Join ["_manifest-guard/canary,", !Split [",", !GetAtt Arns.Locations]]
              - Sid: WriteVault
                Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${Vault.Arn}/*
              - Sid: Report
                Effect: Allow
                Action: sns:Publish
                Resource: [!Ref AlertTopic, !Ref VerdictTopic]
              - Sid: EncryptVaultAndReports
                Effect: Allow
                Action: ["kms:GenerateDataKey*", "kms:Decrypt"]
                Resource: [!GetAtt Key.Arn, !If [HasVaultKey, !Ref VaultKmsKey, !Ref AWS::NoValue]]
                Condition:
                  StringEquals:
                    kms:ViaService: [!Sub "s3.${AWS::Region}.amazonaws.com", !Sub "sns.${AWS::Region}.amazonaws.com"]
              - !If
                - HasResultsKeys
                - Sid: EncryptRestoredManifests
                  Effect: Allow
                  Action: kms:GenerateDataKey
                  Resource: !Split [",", !Join ["", !Split [" ", !Ref ResultsKmsKeys]]]
                  Condition:
                    StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}
                - !Ref AWS::NoValue

  # ---- The vault, which outlives the stack with its policy and key ----

  Key:
    Type: AWS::KMS::Key
    DependsOn: Settings
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub The vault and topics of the manifest-guard stack ${AWS::StackName}
      EnableKeyRotation: true
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Sid: IamDecides
            Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"
          # Alarms cannot publish to a topic under SNS's own key.
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: ["kms:GenerateDataKey*", "kms:Decrypt"]
            Resource: "*"
            Condition:
              StringEqualsIfExists: {"aws:SourceAccount": !Ref "AWS::AccountId"}

  Vault:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Metadata:
      checkov:
        skip:
          - id: CKV_AWS_18
            comment: Access logs need a second bucket. Only the guard can write here, and every version is kept.
    Properties:
      VersioningConfiguration: {Status: Enabled}
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault:
              SSEAlgorithm: aws:kms
              KMSMasterKeyID: !If [HasVaultKey, !Ref VaultKmsKey, !GetAtt Key.Arn]
      LifecycleConfiguration:
        Rules:
          - {Id: records, Prefix: records/, Status: Enabled, ExpirationInDays: !Ref RecordRetentionDays}
          - {Id: seals, Prefix: seals/, Status: Enabled, ExpirationInDays: !Ref RecordRetentionDays}
          - {Id: receipts, Prefix: receipts/, Status: Enabled, ExpirationInDays: !Ref RecordRetentionDays}
          - {Id: engines, Prefix: engines/, Status: Enabled, ExpirationInDays: !Ref RecordRetentionDays}
          - {Id: touched, Prefix: touched/, Status: Enabled, ExpirationInDays: !Ref RecordRetentionDays}
          - {Id: evidence, Prefix: evidence/, Status: Enabled, ExpirationInDays: !Ref EvidenceRetentionDays}
          - {Id: reports, Prefix: reports/, Status: Enabled, ExpirationInDays: !Ref EvidenceRetentionDays}
          - {Id: alerts, Prefix: alerts/, Status: Enabled, ExpirationInDays: 14}
          - {Id: watch, Prefix: watch/, Status: Enabled, ExpirationInDays: 30}
          - {Id: heartbeats, Prefix: heartbeats/, Status: Enabled, ExpirationInDays: 1}
          - Id: old-versions
            Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 30}
            ExpiredObjectDeleteMarker: true
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}

  VaultPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Vault
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Vault.Arn, !Sub "${Vault.Arn}/*"]
            Condition:
              Bool: {"aws:SecureTransport": "false"}
          # Lifecycle rules are not subject to a policy, so things still expire.
          - Sid: NobodyDeletes
            Effect: Deny
            Principal: "*"
            Action: ["s3:DeleteObject", "s3:DeleteObjectVersion", "s3:ReplicateDelete"]
            Resource: !Sub ${Vault.Arn}/*
          # The watch function's own policy keeps it to watch/.
          - Sid: OnlyTheGuardWrites
            Effect: Deny
            Principal: "*"
            Action: ["s3:PutObject", "s3:ReplicateObject"]
            Resource: !Sub ${Vault.Arn}/*
            Condition:
              ArnNotEquals: {"aws:PrincipalArn": [!GetAtt GuardRole.Arn, !GetAtt WatchRole.Arn]}

  # ---- Reports and alerts ----

  VerdictTopic:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !GetAtt Key.Arn

  # Programs act on a trusted verdict.
  VerdictTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref VerdictTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyTheGuardPublishes
            Effect: Deny
            Principal: "*"
            Action: sns:Publish
            Resource: !Ref VerdictTopic
            Condition:
              ArnNotEquals: {"aws:PrincipalArn": !GetAtt GuardRole.Arn}

  AlertTopic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: manifest-guard
      KmsMasterKeyId: !GetAtt Key.Arn

  AlertTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref AlertTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref AlertTopic
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}

  # ---- Email, through a relay, since SNS suspends a subscription that gets over 10 messages in a second ----

  EmailTopic:
    Type: AWS::SNS::Topic
    Condition: HasEmail
    Properties:
      DisplayName: manifest-guard
      KmsMasterKeyId: !GetAtt Key.Arn

  EmailTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Condition: HasEmail
    Properties:
      Topics: [!Ref EmailTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref EmailTopic
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}

  EmailSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref EmailTopic
      Protocol: email
      Endpoint: !Ref AlertEmail

  EmailQueueSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    DependsOn: EmailQueuePolicy
    Properties:
      TopicArn: !Ref AlertTopic
      Protocol: sqs
      Endpoint: !GetAtt EmailQueue.Arn
      FilterPolicy: {severity: [{exists: true}]}

  EmailQueue:
    Type: AWS::SQS::Queue
    Condition: HasEmail
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      # With the relay's back-off, this outlasts a two-hour outage.
      RedrivePolicy: {deadLetterTargetArn: !GetAtt EmailDeadLetters.Arn, maxReceiveCount: 13}

  EmailQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasEmail
    Properties:
      Queues: [!Ref EmailQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alerts
            Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt EmailQueue.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !Ref AlertTopic}

  EmailQueueEvents:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasEmail
    Properties:
      FunctionName: !Ref EmailFunction
      EventSourceArn: !GetAtt EmailQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      # Each instance sends one email a second, so this sets the rate.
      ScalingConfig: {MaximumConcurrency: 2}

  # Alarms have their own queue, so that no backlog of alerts is ever ahead of one.
  EmailAlarmQueueSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    DependsOn: EmailAlarmQueuePolicy
    Properties:
      TopicArn: !Ref AlertTopic
      Protocol: sqs
      Endpoint: !GetAtt EmailAlarmQueue.Arn
      FilterPolicyScope: MessageBody
      FilterPolicy: {AlarmName: [{exists: true}]}

  EmailAlarmQueue:
    Type: AWS::SQS::Queue
    Condition: HasEmail
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      # With the relay's back-off, this outlasts a two-hour outage.
      RedrivePolicy: {deadLetterTargetArn: !GetAtt EmailDeadLetters.Arn, maxReceiveCount: 13}

  EmailAlarmQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasEmail
    Properties:
      Queues: [!Ref EmailAlarmQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alerts
            Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt EmailAlarmQueue.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !Ref AlertTopic}

  EmailAlarmQueueEvents:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasEmail
    Properties:
      FunctionName: !Ref EmailFunction
      EventSourceArn: !GetAtt EmailAlarmQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      # Each instance sends one email a second, so this sets the rate.
      ScalingConfig: {MaximumConcurrency: 2}

  EmailDeadLetters:
    Type: AWS::SQS::Queue
    Condition: HasEmail
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  EmailFunction:
    Type: AWS::Serverless::Function
    Condition: HasEmail
    Properties:
      FunctionName: !Sub ${AWS::StackName}-email
      Description: Relays alerts and alarms to AlertEmail, at a rate that SNS allows
      Handler: email
      Role: !GetAtt EmailRole.Arn
      Timeout: 60
      Environment:
        Variables:
          GUARD_EMAIL_TOPIC: !Ref EmailTopic
          GUARD_DOCS_URL: !Ref DocsUrl

  EmailLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasEmail
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-email
      RetentionInDays: !Ref LogRetentionDays

  EmailRole:
    Type: AWS::IAM::Role
    Condition: HasEmail
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: email
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt EmailLogs.Arn
              - Sid: TakeAlerts
                Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:GetQueueAttributes
                  - sqs:GetQueueUrl
                Resource: [!GetAtt EmailQueue.Arn, !GetAtt EmailAlarmQueue.Arn]
              - Sid: SendEmail
                Effect: Allow
                Action: sns:Publish
                Resource: !Ref EmailTopic
              - Sid: EncryptEmail
                Effect: Allow
                Action: ["kms:GenerateDataKey*", "kms:Decrypt"]
                Resource: !GetAtt Key.Arn
                Condition:
                  StringEquals: {"kms:ViaService": !Sub "sns.${AWS::Region}.amazonaws.com"}

  # ---- Slack, behind its own queue so that an outage there delays nothing else ----

  SlackSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasSlack
    DependsOn: SlackQueuePolicy
    Properties:
      TopicArn: !Ref AlertTopic
      Protocol: sqs
      Endpoint: !GetAtt SlackQueue.Arn

  SlackQueue:
    Type: AWS::SQS::Queue
    Condition: HasSlack
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      # With the relay's back-off, this outlasts a two-hour outage.
      RedrivePolicy: {deadLetterTargetArn: !GetAtt SlackDeadLetters.Arn, maxReceiveCount: 13}

  SlackDeadLetters:
    Type: AWS::SQS::Queue
    Condition: HasSlack
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  SlackQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasSlack
    Properties:
      Queues: [!Ref SlackQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alerts
            Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt SlackQueue.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !Ref AlertTopic}

  SlackFunction:
    Type: AWS::Serverless::Function
    Condition: HasSlack
    Properties:
      FunctionName: !Sub ${AWS::StackName}-slack
      Description: Relays alerts and alarms to a Slack webhook
      Handler: slack
      Role: !GetAtt SlackRole.Arn
      Timeout: 60
      Environment:
        Variables:
          GUARD_SLACK_SECRET: !Ref SlackSecretArn
          GUARD_DOCS_URL: !Ref DocsUrl

  SlackEvents:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasSlack
    Properties:
      FunctionName: !Ref SlackFunction
      EventSourceArn: !GetAtt SlackQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      # The least allowed. A webhook takes about one message a second.
      ScalingConfig: {MaximumConcurrency: 2}

  SlackLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasSlack
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-slack
      RetentionInDays: !Ref LogRetentionDays

  SlackRole:
    Type: AWS::IAM::Role
    Condition: HasSlack
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: slack
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt SlackLogs.Arn
              - Sid: TakeAlerts
                Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:GetQueueAttributes
                  - sqs:GetQueueUrl
                Resource: !GetAtt SlackQueue.Arn
              - Sid: ReadWebhook
                Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Ref SlackSecretArn
              # Whichever key the secret is under, and for that secret alone.
              - Sid: DecryptWebhook
                Effect: Allow
                Action: kms:Decrypt
                Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:*:key/*
                Condition:
                  StringEquals:
                    kms:ViaService: !Sub secretsmanager.${AWS::Region}.amazonaws.com
                    kms:EncryptionContext:SecretARN: !Ref SlackSecretArn

  # ---- Security Hub, behind its own queue too ----

  SecurityHubSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasSecurityHub
    DependsOn: SecurityHubQueuePolicy
    Properties:
      TopicArn: !Ref AlertTopic
      Protocol: sqs
      Endpoint: !GetAtt SecurityHubQueue.Arn
      FilterPolicy: {severity: [{exists: true}]}

  SecurityHubQueue:
    Type: AWS::SQS::Queue
    Condition: HasSecurityHub
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      # With the relay's back-off, this outlasts a two-hour outage.
      RedrivePolicy: {deadLetterTargetArn: !GetAtt SecurityHubDeadLetters.Arn, maxReceiveCount: 13}

  SecurityHubDeadLetters:
    Type: AWS::SQS::Queue
    Condition: HasSecurityHub
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  SecurityHubQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: HasSecurityHub
    Properties:
      Queues: [!Ref SecurityHubQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alerts
            Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt SecurityHubQueue.Arn
            Condition:
              ArnEquals: {"aws:SourceArn": !Ref AlertTopic}

  SecurityHubFunction:
    Type: AWS::Serverless::Function
    Condition: HasSecurityHub
    DependsOn: Settings
    Properties:
      FunctionName: !Sub ${AWS::StackName}-security-hub
      Description: Keeps one Security Hub finding for each incident
      Handler: security-hub
      Role: !GetAtt SecurityHubRole.Arn
      Timeout: 60
      Environment:
        Variables:
          GUARD_DOCS_URL: !Ref DocsUrl

  SecurityHubEvents:
    Type: AWS::Lambda::EventSourceMapping
    Condition: HasSecurityHub
    Properties:
      FunctionName: !Ref SecurityHubFunction
      EventSourceArn: !GetAtt SecurityHubQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: {MaximumConcurrency: 2}

  SecurityHubLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasSecurityHub
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-security-hub
      RetentionInDays: !Ref LogRetentionDays

  SecurityHubRole:
    Type: AWS::IAM::Role
    Condition: HasSecurityHub
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: security-hub
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt SecurityHubLogs.Arn
              - Sid: TakeAlerts
                Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:DeleteMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:GetQueueAttributes
                  - sqs:GetQueueUrl
                Resource: !GetAtt SecurityHubQueue.Arn
              - Sid: ImportFindings
                Effect: Allow
                Action: securityhub:BatchImportFindings
                Resource: !Sub
                  arn:${AWS::Partition}:securityhub:${AWS::Region}:${AWS::AccountId}:product/${AWS::AccountId}/default
              - Sid: ReadTheFindingToUpdate
                Effect: Allow
                Action: securityhub:GetFindings
                Resource: !Sub arn:${AWS::Partition}:securityhub:${AWS::Region}:${AWS::AccountId}:hub/default

  # ---- Trust at read time ----

  VerifyFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-verify
      Description: Says whether a query's result can be trusted, and changes nothing
      Handler: verify
      Role: !GetAtt VerifyRole.Arn
      MemorySize: 1024
      Timeout: 120
      Environment:
        Variables:
          GUARD_WATCH: !GetAtt Settings.Watch
          GUARD_DATA_LOCATIONS: !If [HasDataBuckets, !GetAtt Settings.DataLocations, ""]
          GUARD_WRITERS: !Ref Writers
          GUARD_WORKGROUPS: !Ref Workgroups
          GUARD_VAULT: !Ref Vault

  VerifyLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-verify
      RetentionInDays: !Ref LogRetentionDays

  VerifyRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [!Ref JudgePolicy]
      Policies:
        - PolicyName: verify
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt VerifyLogs.Arn
              - Sid: SeeWhetherVersionsAreKept
                Effect: Allow
                Action: s3:GetBucketPolicy
                Resource: !Split [",", !GetAtt Arns.Buckets]

  # ---- Policies for people and pipelines. IAM deletes none that is attached, so they outlive the stack ----

  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Ask manifest-guard whether a query can be trusted, and read the sealed lists that it returns
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Verify
            Effect: Allow
            Action: lambda:InvokeFunction
            Resource: [!GetAtt VerifyFunction.Arn, !Sub "${VerifyFunction.Arn}:$LATEST"]
          - Sid: ReadSeals
            Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${Vault.Arn}/seals/*
          - Sid: DecryptSeals
            Effect: Allow
            Action: kms:Decrypt
            Resource: [!GetAtt Key.Arn, !If [HasVaultKey, !Ref VaultKmsKey, !Ref AWS::NoValue]]
            Condition:
              StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}

  CliReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Run manifest-guard verify on queries, folders and tables
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadManifests
            Effect: Allow
            Action: ["s3:GetObject", "s3:GetObjectVersion"]
            Resource: !Split
              - ","
              - !Sub ["${All}*-manifest.csv", {All: !Join ["*-manifest.csv,", !Split [",", !GetAtt Arns.Locations]]}]
          - Sid: InspectBuckets
            Effect: Allow
            Action:
              - s3:ListBucket
              - s3:ListBucketVersions
              - s3:GetBucketOwnershipControls
              - s3:GetBucketAcl
              - s3:GetBucketPolicy
            Resource: !Split [",", !GetAtt Arns.Buckets]
          - Sid: ReadVault
            Effect: Allow
            Action: ["s3:GetObject", "s3:ListBucket"]
            Resource:
              - !GetAtt Vault.Arn
              - !Sub ${Vault.Arn}/records/*
              - !Sub ${Vault.Arn}/seals/*
              - !Sub ${Vault.Arn}/receipts/*
              - !Sub ${Vault.Arn}/engines/*
              - !Sub ${Vault.Arn}/touched/*
          - Sid: DecryptVault
            Effect: Allow
            Action: kms:Decrypt
            Resource: [!GetAtt Key.Arn, !If [HasVaultKey, !Ref VaultKmsKey, !Ref AWS::NoValue]]
            Condition:
              StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}
          - !If
            - HasResultsKeys
            - Sid: DecryptResults
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Split [",", !Join ["", !Split [" ", !Ref ResultsKmsKeys]]]
              Condition:
                StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}
            - !Ref AWS::NoValue
          - Sid: ReadQueries
            Effect: Allow
            Action: ["athena:GetQueryExecution", "athena:BatchGetQueryExecution"]
            Resource: !Sub arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:workgroup/*
          - Sid: NameWriters
            Effect: Allow
            Action: ["iam:ListRoles", "iam:ListUsers"]
            Resource: "*"
          - Sid: LocateTables
            Effect: Allow
            Action: ["glue:GetTable", "glue:GetPartitions"]
            Resource:
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/*
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/*
          - Sid: ReadSettings
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub
              arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*

  ResponderPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Run manifest-guard show and reports, which read the vault and no result bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadVault
            Effect: Allow
            Action: ["s3:GetObject", "s3:ListBucket"]
            Resource: [!GetAtt Vault.Arn, !Sub "${Vault.Arn}/*"]
          - Sid: DecryptVault
            Effect: Allow
            Action: kms:Decrypt
            Resource: [!GetAtt Key.Arn, !If [HasVaultKey, !Ref VaultKmsKey, !Ref AWS::NoValue]]
            Condition:
              StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}
          - Sid: ReadSettings
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub
              arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*

  # ---- Health ----

  CanaryFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-canary
      Description: Writes one small object in each result location, which the guard answers with a heartbeat
      Handler: canary
      Role: !GetAtt CanaryRole.Arn
      Timeout: 30
      Environment:
        Variables:
          GUARD_WATCH: !GetAtt Settings.Watch
          GUARD_CANARY_KMS_KEYS: !Ref ResultsKmsKeys

  CanaryLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-canary
      RetentionInDays: !Ref LogRetentionDays

  CanaryRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: canary
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt CanaryLogs.Arn
              - Sid: WriteCanary
                Effect: Allow
                Action: ["s3:PutObject", "s3:PutObjectAcl"]
                Resource: !Split
                  - ","
                  - !Sub
                    - ${All}_manifest-guard/canary
                    - All: !Join ["_manifest-guard/canary,", !Split [",", !GetAtt Arns.Locations]]
              - !If
                - HasResultsKeys
                - Sid: EncryptCanary
                  Effect: Allow
                  Action: kms:GenerateDataKey
                  Resource: !Split [",", !Join ["", !Split [" ", !Ref ResultsKmsKeys]]]
                  Condition:
                    StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}
                - !Ref AWS::NoValue

  WatchFunction:
    Type: AWS::Serverless::Function
    DependsOn: VaultPolicy
    Properties:
      FunctionName: !Sub ${AWS::StackName}-watch
      Description: Alerts when a bucket's lock, versioning or notification rule is weakened
      Handler: watch
      Role: !GetAtt WatchRole.Arn
      MemorySize: 512
      Timeout: 120
      Environment:
        Variables:
          GUARD_WATCH: !GetAtt Settings.Watch
          GUARD_DATA_LOCATIONS: !If [HasDataBuckets, !GetAtt Settings.DataLocations, ""]
          GUARD_WRITERS: !Ref Writers
          GUARD_VAULT: !Ref Vault
          GUARD_ALERT_TOPIC: !Ref AlertTopic
          GUARD_DOCS_URL: !Ref DocsUrl
          GUARD_QUEUE_ARN: !GetAtt Queue.Arn
          GUARD_GUARD_ROLE: !GetAtt GuardRole.Arn
          GUARD_CANARY_ROLE: !GetAtt CanaryRole.Arn

  WatchLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-watch
      RetentionInDays: !Ref LogRetentionDays

  WatchRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: watch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt WatchLogs.Arn
              - Sid: InspectBuckets
                Effect: Allow
                Action: ["s3:GetBucketPolicy", "s3:GetBucketVersioning", "s3:GetBucketNotification"]
                Resource: !Split [",", !GetAtt Arns.Buckets]
              - Sid: FollowEventsThroughTopics
                Effect: Allow
                Action: sns:ListSubscriptionsByTopic
                Resource: !Sub arn:${AWS::Partition}:sns:${AWS::Region}:*:*
              - Sid: RememberWhatWasSeen
                Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject"]
                Resource: !Sub ${Vault.Arn}/watch/*
              - Sid: TellAMissingKeyFromADenial
                Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Vault.Arn
              - Sid: Alert
                Effect: Allow
                Action: sns:Publish
                Resource: !Ref AlertTopic
              - Sid: EncryptVaultAndReports
                Effect: Allow
                Action: ["kms:GenerateDataKey*", "kms:Decrypt"]
                Resource: [!GetAtt Key.Arn, !If [HasVaultKey, !Ref VaultKmsKey, !Ref AWS::NoValue]]
                Condition:
                  StringEquals:
                    kms:ViaService: [!Sub "s3.${AWS::Region}.amazonaws.com", !Sub "sns.${AWS::Region}.amazonaws.com"]

  CanarySchedule:
    Type: AWS::Events::Rule
    # The first run finds the rules attached, and the last comes before they go.
    DependsOn: [Notification, CanaryPermission, WatchPermission]
    Properties:
      Name: !Sub ${AWS::StackName}-canary
      Description: Proves that each result location's events reach the guard, and checks its protection
      ScheduleExpression: rate(5 minutes)
      Targets:
        - {Id: canary, Arn: !GetAtt CanaryFunction.Arn, Input: '{"nonce": null, "test_alert": false}'}
        - {Id: watch, Arn: !GetAtt WatchFunction.Arn, Input: "{}"}

  CanaryPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref CanaryFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      # Spelt out, so that the permission is there before the schedule first fires.
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}-canary

  WatchPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref WatchFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}-canary

  # SQS leaves a message out of this metric once it has been received three times. The next alarm covers those.
  QueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-queue-behind
      AlarmDescription: !Sub >-
        A new event has waited over 15 minutes, so a forgery could stay in place that long. Look for errors in the log
        group ${GuardLogs}. If there are none, raise the stack's MaxConcurrency.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt Queue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  RetryingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-retrying
      AlarmDescription: !Sub >-
        Some events have failed at least three times, so a forgery could still be in place. The cause is in the log
        group ${GuardLogs}.
      Namespace: ManifestGuard
      MetricName: Retrying
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      # Deliveries can be 15 minutes apart. The window keeps the alarm raised between two of them.
      Period: 300
      EvaluationPeriods: 4
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  VerifyRefusedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-verify-refused
      AlarmDescription: !Sub >-
        The verify function refused a result that shows signs of tampering. Each answer is in the log group
        ${VerifyLogs}. For its query, run:
        manifest-guard show QUERY_ID --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: VerifyRefused
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      # The window makes one alarm of a pipeline's retries.
      Period: 300
      EvaluationPeriods: 12
      DatapointsToAlarm: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-dead-letters
      AlarmDescription: !Sub >-
        The guard gave up on some events. Mend the cause, which is in the log group ${GuardLogs}, then run:
        aws sqs start-message-move-task --region ${AWS::Region} --source-arn ${DeadLetters.Arn}
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      # SQS stops reporting on an idle queue, however full.
      TreatMissingData: ignore
      AlarmActions: [!Ref AlertTopic]

  # The verify function has no such alarm: Pending and Untrusted are errors to Lambda, and answers to its callers.
  GuardErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-guard-errors
      AlarmDescription: !Sub The guard keeps crashing or timing out. The cause is in the log group ${GuardLogs}.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref GuardFunction}]
      Statistic: Sum
      Period: 300
      # One failure heals itself when its events are delivered again.
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  WatchErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-watch-errors
      AlarmDescription: !Sub The stack cannot check its protection. The cause is in the log group ${WatchLogs}.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref WatchFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  SlackErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasSlack
    Properties:
      AlarmName: !Sub ${AWS::StackName}-slack-errors
      AlarmDescription: !Sub The Slack relay keeps crashing or timing out. The cause is in the log group ${SlackLogs}.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SlackFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  SlackDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasSlack
    Properties:
      AlarmName: !Sub ${AWS::StackName}-slack-dead-letters
      AlarmDescription: !Sub >-
        Some alerts did not reach Slack. Mend the cause, which is in the log group ${SlackLogs}, then run:
        aws sqs start-message-move-task --region ${AWS::Region} --source-arn ${SlackDeadLetters.Arn}
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt SlackDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref AlertTopic]

  SecurityHubErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasSecurityHub
    Properties:
      AlarmName: !Sub ${AWS::StackName}-security-hub-errors
      AlarmDescription: !Sub >-
        The Security Hub relay keeps crashing or timing out. The cause is in the log group ${SecurityHubLogs}.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SecurityHubFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      DatapointsToAlarm: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  SecurityHubDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasSecurityHub
    Properties:
      AlarmName: !Sub ${AWS::StackName}-security-hub-dead-letters
      AlarmDescription: !Sub >-
        Some alerts did not reach Security Hub. Mend the cause, which is in the log group ${SecurityHubLogs}, then run:
        aws sqs start-message-move-task --region ${AWS::Region} --source-arn ${SecurityHubDeadLetters.Arn}
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt SecurityHubDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref AlertTopic]

  # The one alarm that goes straight to the address, since it says that the relay is not working.
  EmailStuckAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasEmail
    Properties:
      AlarmName: !Sub ${AWS::StackName}-email-stuck
      AlarmDescription: !Sub >-
        Alerts or alarms are not reaching ${AlertEmail}. See the stack's alarms in CloudWatch and the log group
        ${EmailLogs}, mend the cause, then run:
        aws sqs start-message-move-task --region ${AWS::Region} --source-arn ${EmailDeadLetters.Arn}
      Metrics:
        - Id: stuck
          Expression: IF(FILL(alarms, 0) > 300 OR FILL(alerts, 0) > 900 OR FILL(dead, 0) > 0, 1, 0)
        - Id: alarms
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{Name: QueueName, Value: !GetAtt EmailAlarmQueue.QueueName}]
            Period: 300
            Stat: Maximum
        - Id: alerts
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateAgeOfOldestMessage
              Dimensions: [{Name: QueueName, Value: !GetAtt EmailQueue.QueueName}]
            Period: 300
            Stat: Maximum
        - Id: dead
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{Name: QueueName, Value: !GetAtt EmailDeadLetters.QueueName}]
            Period: 300
            Stat: Maximum
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore
      AlarmActions: [!Ref EmailTopic, !Ref AlertTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards are global to an account.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Verdicts", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["ManifestGuard", "Trusted", "Stack", "${AWS::StackName}"],
              [".", "Unusable", ".", "."], [".", "Untrusted", ".", "."], [".", "Forged", ".", "."],
              [".", "VerifyRefused", ".", "."]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Actions, and seconds exposed", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
            "metrics": [
              ["ManifestGuard", "Restored", "Stack", "${AWS::StackName}"],
              [".", "Quarantined", ".", "."], [".", "ActionFailed", ".", "."],
              [".", "Exposed", ".", ".", {"stat": "Maximum", "yAxis": "right"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "From write to verdict", "region": "${AWS::Region}", "period": 300, "metrics": [
              ["ManifestGuard", "WriteToVerdict", "Stack", "${AWS::StackName}", {"stat": "p50"}],
              [".", ".", ".", ".", {"stat": "p99"}]]}},
          {"type": "metric", "width": 12, "height": 6, "properties": {
            "title": "Health", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["ManifestGuard", "Heartbeat", "Stack", "${AWS::StackName}"], [".", "Retrying", ".", "."],
              ["AWS/Lambda", "Errors", "FunctionName", "${GuardFunction}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetters.QueueName}",
                {"stat": "Maximum", "label": "Dead letters"}],
              [".", "ApproximateAgeOfOldestMessage", ".", "${Queue.QueueName}",
                {"stat": "Maximum", "label": "Oldest event", "yAxis": "right"}]]}}
        ]}

  # ---- One heartbeat alarm for each result location, so that a live one cannot hide a dead one ----

  HeartbeatAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location1} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location1}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm2:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation2
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-2
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location2} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location2}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm3:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation3
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-3
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location3} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location3}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm4:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation4
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-4
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location4} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location4}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm5:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation5
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-5
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location5} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location5}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm6:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation6
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-6
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location6} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location6}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm7:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation7
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-7
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location7} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location7}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm8:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation8
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-8
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location8} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location8}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm9:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation9
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-9
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location9} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location9}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

  HeartbeatAlarm10:
    Type: AWS::CloudWatch::Alarm
    Condition: HasLocation10
    DependsOn: [CanarySchedule, AlertTopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-heartbeat-missing-10
      AlarmDescription: !Sub >-
        No heartbeat for 15 minutes: writes to ${Settings.Location10} may not be reaching the guard.
        Run: manifest-guard selftest --stack ${AWS::StackName} --region ${AWS::Region}
      Namespace: ManifestGuard
      MetricName: Heartbeat
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}, {Name: Location, Value: !GetAtt Settings.Location10}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]
      OKActions: [!Ref AlertTopic]

# The CLI's --stack reads each GUARD_ setting from the output of that name.
Outputs:
  GuardWatch:
    Value: !GetAtt Settings.Watch
  GuardDataLocations:
    Condition: HasDataBuckets
    Value: !GetAtt Settings.DataLocations
  GuardWriters:
    Value: !Ref Writers
  GuardReaders:
    Condition: HasReaders
    Value: !Ref Readers
  GuardWorkgroups:
    Condition: HasWorkgroups
    Value: !Ref Workgroups
  GuardOwner:
    Value: !Ref AWS::AccountId
  GuardVault:
    Value: !Ref Vault
  GuardMode:
    Value: !Ref Mode
  GuardDocsUrl:
    Condition: HasDocsUrl
    Value: !Ref DocsUrl
  GuardAlertTopic:
    Description: Grouped alerts and alarms, for people
    Value: !Ref AlertTopic
  GuardVerdictTopic:
    Description: Every report, for programs
    Value: !Ref VerdictTopic
  QueueArn:
    Description: For a location that is attached with none, send its ObjectCreated and ObjectRemoved events here
    Value: !GetAtt Queue.Arn
  DeadLettersArn:
    Value: !GetAtt DeadLetters.Arn
  EmailTopicArn:
    Condition: HasEmail
    Description: The topic that AlertEmail is subscribed to
    Value: !Ref EmailTopic
  GuardVersion:
    Value: !FindInMap [Release, Template, Version]
  GuardFunction:
    Value: !Ref GuardFunction
  GuardEventSourceMapping:
    Value: !Ref GuardEvents
  GuardRoleArn:
    Value: !GetAtt GuardRole.Arn
  VerifyRoleArn:
    Value: !GetAtt VerifyRole.Arn
  CanaryRoleArn:
    Value: !GetAtt CanaryRole.Arn
  WatchRoleArn:
    Value: !GetAtt WatchRole.Arn
  VerifyFunction:
    Value: !Ref VerifyFunction
  CanaryFunction:
    Value: !Ref CanaryFunction
  ReaderPolicyArn:
    Description: Attach this to each role that calls the verify function
    Value: !Ref ReaderPolicy
  CliReaderPolicyArn:
    Description: Attach this to each role that runs manifest-guard verify
    Value: !Ref CliReaderPolicy
  ResponderPolicyArn:
    Description: Attach this to each role that runs manifest-guard show and reports
    Value: !Ref ResponderPolicy
  RedriveCommand:
    Description: Hands the dead letters back to the guard
    Value: !Sub aws sqs start-message-move-task --region ${AWS::Region} --source-arn ${DeadLetters.Arn}
