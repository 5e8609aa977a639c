# What puts a call on an axis. A policy adds to these with patterns of the same form.
#
# A path pattern is a glob that matches at any depth, in any letter case.
# A command pattern is a program, then words that follow it in order; each word is a glob.

database_schema:
  paths:
    - "{migration,migrations,alembic,flyway,liquibase}/**"
    - db/{migrate,changelog}/**
    - drizzle/**/*.sql
    - "{schema,structure}.sql"
    - db/schema.rb
    - "*.prisma"
    - "*.{up,down}.sql"
    - "[VR]*__*.sql"
  commands:
    - alembic {upgrade,downgrade,stamp}
    - atlas {migrate,schema} {apply,down,clean}
    - dbmate {up,down,migrate,rollback,drop,create,load}
    - diesel {migration,database} {run,revert,redo,reset,setup}
    - dotnet ef database {update,drop}
    - drizzle-kit {push*,migrate}
    - flask db {upgrade,downgrade}
    - flyway {migrate,clean,undo,repair,baseline}
    - goose {up*,down*,redo,reset}
    - knex migrate:{latest,up,down,rollback}
    - liquibase {update*,rollback*,drop*}
    - migrate {up,down,goto,drop,force}
    - mix ecto.{migrate,rollback,reset,drop,create,setup}
    - prisma db {push,execute}
    - prisma migrate {dev,deploy,reset,resolve}
    - sqitch {deploy,revert,rebase}
    - sqlx {migrate,database,db} {run,revert,reset,drop,setup,create}
    - supabase db {push,reset}
    - supabase migration {up,down,repair}
    - typeorm* {migration:run,migration:revert,schema:*}
    - artisan {migrate,migrate:fresh,migrate:refresh,migrate:reset,migrate:rollback,db:wipe}
    - "{manage.py,django-admin,django} migrate"
    - "{rails,rake,sequelize,sequelize-cli} db:{migrate,migrate:up,migrate:down,migrate:redo,migrate:undo*,rollback,drop,reset,setup,prepare,schema:load}"
    - "{mvn,mvnw,gradle,gradlew} {flyway:migrate,flywayMigrate,liquibase:update}"
    - "{npm,pnpm,yarn,bun,make,just} {migrate,migrate:*,db:migrate*,db:push}"
    - "{createdb,dropdb,pg_restore}"

infrastructure:
  paths:
    - "*.{tf,tofu,tfvars,tfstate,bicep,nomad}"
    - "*.{tf,tfvars}.json"
    - "{terragrunt,.terraform.lock}.hcl"
    - "{terraform,k8s,kubernetes,helm,charts,ansible}"
    - "{terraform,k8s,kubernetes,kube,helm,chart,charts,manifests,kustomize,ansible,cloudformation}/**/*.{yaml,yml,tpl}"
    - "{terraform,k8s,cloudformation}/**/*.json"
    - "{deploy,deployment,deployments,infra,infrastructure}/**/*.{yaml,yml}"
    - "{Chart,values,values[-.]*,helmfile,kustomization,skaffold,serverless,Pulumi,Pulumi.*}.{yaml,yml}"
    - "{deployment,statefulset,daemonset,cronjob,ingress,configmap,*.k8s}.{yaml,yml}"
    - "{cdk.json,fly.toml}"
  commands:
    - "{terraform,tofu,terragrunt} {apply,destroy,import,taint,untaint,refresh,force-unlock}"
    - "{terraform,tofu,terragrunt} state {rm,mv,push,replace-provider}"
    - "{kubectl,oc} {apply,create,delete,patch,replace,edit,scale,autoscale,set,label,annotate,expose,run,drain,cordon,uncordon,taint}"
    - "{kubectl,oc} rollout {restart,undo,pause,resume}"
    - helm {install,upgrade,uninstall,delete,rollback}
    - helmfile {apply,sync,destroy,delete}
    - pulumi {up,update,destroy,down,import,refresh}
    - "{cdk,cdktf,sam,serverless,sls,fly,flyctl,wrangler,skaffold} {deploy,destroy,delete,remove}"
    - argocd app {sync,create,delete,set,rollback}
    - flux {bootstrap,create,delete,reconcile,suspend,resume}
    - eksctl {create,delete,upgrade,scale}
    - nomad {run,stop}
    - docker {stack,service} {deploy,create,update,scale,rm}
    - aws {create-*,delete-*,update-*,modify-*,put-*,terminate-*,run-instances,stop-*,reboot-*,authorize-*,revoke-*,execute-change-set,deploy,mb,rb}
    - "{gcloud,az,doctl} {create,delete,update,deploy,resize,patch}"
    - ansible-playbook

pipeline_config:
  paths:
    - .github
    - .github/{workflows,actions}/**
    - "{.circleci,.buildkite,.woodpecker,.tekton,.teamcity,.ci}/**"
    - "{.gitea,.forgejo}/workflows/**"
    - .gitlab/ci/**
    - "*.gitlab-ci.{yaml,yml}"
    - "{.travis,.drone,.woodpecker,azure-pipelines*,bitbucket-pipelines,cloudbuild*,buildspec*,appveyor}.{yaml,yml}"
    - Jenkinsfile*
    - CODEOWNERS
    # Git runs what these name, in whichever shell next uses the repository.
    - .git/{config,hooks/*}
    - .husky/*
    # An MCP client starts the servers and hooks that these name, with no proxy in front.
    - "{.mcp.json,claude_desktop_config.json,.claude.json}"
    - "{.cursor,.vscode}/mcp.json"
    - "{.claude,.gemini}/settings*.json"
    - .codex/config.toml
  commands:
    - gh workflow {enable,disable}
    - "{gh,glab} variable {set,update,delete}"

secrets_identity:
  paths:
    - "{.env,.env.*,*.env,.envrc}"
    - "*.{pem,key,p12,pfx,jks,keystore,kdbx}"
    - id_{rsa,dsa,ecdsa,ed25519}*
    - "{.ssh,.gnupg,.aws,.kube,.secrets}/**"
    - "{authorized_keys,kubeconfig,.netrc,.npmrc,.pypirc,.pgpass,.htpasswd,.git-credentials,sudoers}"
    - "{secret,secrets,credentials,service-account*}.{yaml,yml,json,toml}"
    - secrets/*.{yaml,yml,json,txt}
    - secrets
  commands:
    - "{gh,wrangler,fly,flyctl,supabase} {secret,secrets} {set,put,delete,remove,unset}"
    - "{kubectl,oc} {create,delete,patch,edit} {secret,secrets,secret/*,serviceaccount*,sa,token,role,rolebinding*,clusterrole*}"
    - "{vault,bao} {write,delete,put,patch,destroy,create,revoke,enable,disable}"
    - aws {iam,secretsmanager,kms,ssm} {create-*,delete-*,update-*,put-*,attach-*,detach-*,add-*,remove-*,rotate-*}
    - gcloud {iam,secrets,kms} {create,delete,update,add,destroy}
    - gcloud {add,remove,set}-iam-policy*
    - az {ad,role,keyvault} {create,delete,update,set,set-policy,reset}
    - "{useradd,usermod,userdel,chpasswd,createuser,dropuser}"
