"""From a file to a verdict. Nothing here knows of projects, storage or Dagster."""
