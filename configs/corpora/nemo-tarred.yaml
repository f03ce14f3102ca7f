layout: nemo-tarred
may_be_unused: [sharded_manifests/manifest_*.json, metadata.yaml, metadata_version_*.yaml]
