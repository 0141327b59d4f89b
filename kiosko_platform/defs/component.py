"""The Dagster Component that adds a Kiosko project to a team's own code location."""

import re

import dagster as dg
from pydantic import Field

from kiosko_platform.contracts.declared import NAME
from kiosko_platform.defs.build import project_definitions
from kiosko_platform.defs.naming import Naming
from kiosko_platform.errors import KioskoError
from kiosko_platform.pipeline.opening import open_workspace


class KioskoComponent(dg.Component, dg.Model, dg.Resolvable):
    """A Kiosko project's assets, checks, jobs, schedule and sensors, beside the code location's own."""

    project: str = Field(description="The folder that has contracts/ and data/, relative to this defs.yaml.")
    key_prefix: str | None = Field(
        None,
        description="Put before every asset key. Needed for a second project, or if an asset's name is taken.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        if self.key_prefix and not re.fullmatch(NAME, self.key_prefix):  # Only now has Dagster filled in a template.
            raise KioskoError(f'"{self.key_prefix}" won\'t do as a key_prefix. Use letters, digits and _.')
        naming = Naming(is_hosted=True, key_prefix=self.key_prefix)
        # For a component that is declared in Python, the path is that of its module.
        folder = context.path.parent if context.path.is_file() else context.path
        return project_definitions(open_workspace(folder / self.project), naming)
