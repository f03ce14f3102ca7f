layout: hugging-face
may_be_unused: [config.json, dataset_info.json, dataset_infos.json, dataset_dict.json]
