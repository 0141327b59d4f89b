load_from:
  - python_module:
      module_name: kiosko_platform.definitions
      working_directory: .
      location_name: kiosko
