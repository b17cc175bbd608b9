"""`model`: the bundle that is served."""

import json
from typing import Annotated

import typer

from dicom_node.cli.options import Config, Json, Model
from dicom_node.cli.text import show

app = typer.Typer(no_args_is_help=True, help="The model that the node serves.")


@app.command()
def info(
    model: Model = None,
    card: Annotated[bool, typer.Option("--card", help="Print the model card: data, figures and limits.")] = False,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Describe the model."""
    from dicom_node.config.loading import load_settings
    from inference.bundle import CARD, Bundle

    bundle = Bundle.open(load_settings(config, model=model).model)
    description = bundle.description
    if card:
        return print((bundle.folder / CARD).read_text(encoding="utf-8"))
    if as_json:
        return print(json.dumps(description.model_dump(exclude={"self_test"}) | {"digest": bundle.digest}))
    show(f"{bundle.title}, digest {bundle.digest[:16]}, in {bundle.folder}")
    show(f"For frontal chest radiographs of patients aged {description.population.minimum_age} or more.")
    for finding in description.findings:
        calibration = finding.calibration
        members = zip(description.members, finding.member_weights, strict=True)
        show(f"{finding.name}: {finding.title}")
        show(f"  negative below {calibration.negative_below:.2f}, positive from {calibration.positive_from:.2f}")
        show(f"  calibrated for a prevalence of {calibration.prevalence:.0%}")
        if finding.derived_from:
            show(f"  a screening result, never more positive than {finding.derived_from}")
        else:
            show(f"  weights: {', '.join(f'{member.title} {weight:.2f}' for member, weight in members)}")
    return show("`dicom-node model info --card` gives its data, figures and limits.")
