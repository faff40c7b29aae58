load_from:
  - python_module: movielens_assets.definitions
