# The workflow's own environment. Each case's environments are in its locks/ folder.
name: leaklab
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.14
  - pip
  - pip:
      - --editable .[workflow]
