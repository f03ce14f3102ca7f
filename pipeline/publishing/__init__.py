"""The last step of a build: account for every row, and replace the dataset with the new one."""
