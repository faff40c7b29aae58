load_from:
  - python_module:
      module_name: movielens_assets.defs.standalone
      location_name: movielens_assets.definitions
