# conda env create -f environment.yml, from the checkout's root
name: rsstudy
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
