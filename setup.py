"""Install the source folders under one name, so they cannot shadow a user's own."""

from setuptools import find_packages, setup

FOLDERS = (
    "core",
    "configs",
    "storage",
    "processing",
    "dataset",
    "sources",
    "transforms",
    "pipeline",
)

setup(
    package_dir={f"soundshard.{folder}": folder for folder in FOLDERS},
    packages=[
        package
        for folder in FOLDERS
        for package in (
            f"soundshard.{folder}",
            *(f"soundshard.{folder}.{child}" for child in find_packages(folder)),
        )
    ],
    package_data={"": ["py.typed", "recipes/*", "corpora/*", "*.html", "*.css", "*.xml", "*.txt"]},
)
