layout: lhotse
may_be_unused: [features.tar, features.*.tar, "*.lca", "*.llc"]  # stored features
