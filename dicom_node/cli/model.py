"""`model`: the bundle that is served, and those that could be."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dicom_node.cli import auditing
from dicom_node.cli.options import Config, Database, DataDir, Json, Model, open_store
from dicom_node.cli.text import show, verdict

if TYPE_CHECKING:
    from dicom_node.config.settings import Settings
    from inference.bundle import Bundle

app = typer.Typer(no_args_is_help=True, help="The model that the node serves; carry, compare and change it.")
Digest = Annotated[str | None, typer.Argument(help="The start of its digest. [default: the newest candidate]")]


@app.command()
def info(
    model: Model = None,
    card: Annotated[bool, typer.Option("--card", help="Print the model card: data, figures and limits.")] = False,
    as_json: Json = False,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Describe the model."""
    from dicom_node.config.loading import load_settings
    from dicom_node.models.registry import serving
    from inference.bundle import CARD

    bundle = serving(load_settings(config, model=model, data_dir=data_dir))
    description = bundle.description
    if card:
        return print((bundle.folder / CARD).read_text(encoding="utf-8"))
    if as_json:
        return print(json.dumps(description.model_dump(exclude={"self_test"}) | {"digest": bundle.digest}))
    show(f"{bundle.title}, digest {bundle.short_digest}, in {bundle.folder}")
    show(f"For frontal chest radiographs of patients aged {description.population.minimum_age} or more.")
    for finding in description.findings:
        calibration = finding.calibration
        members = zip(description.networks_of(finding), finding.member_weights, strict=True)
        show(f"{finding.name}: {finding.title}")
        show(f"  negative below {calibration.negative_below:.2f}, positive from {calibration.positive_from:.2f}")
        if calibration.calibrated:
            show(f"  calibrated for a prevalence of {calibration.prevalence:.0%}")
        else:
            show("  a score, not a probability: it is not calibrated")
        if finding.derived_from:
            show(f"  a screening result, never more positive than {finding.derived_from}")
        elif finding.wrapped:
            show(f"  from the ONNX network {description.networks_of(finding)[0]}, which OpenVINO runs on the CPU")
        else:
            show(f"  weights: {', '.join(f'{title} {weight:.2f}' for title, weight in members)}")
    return show("`dicom-node model info --card` gives its data, figures and limits.")


@app.command()
def wrap(
    network: Annotated[Path, typer.Argument(metavar="NET.onnx", exists=True, dir_okay=False)],
    describe: Annotated[
        Path, typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Its input and findings, in TOML.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where the bundle goes.")],
    add_to: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Add its findings to those of `default`, or of a bundle.")
    ] = None,
) -> None:
    """Make a bundle from an ONNX classifier."""
    from inference.bundle import Bundle
    from training.wrapping import wrap

    base = Bundle.open(None if add_to == "default" else Path(add_to)) if add_to else None
    bundle = wrap(network, describe, out, base)
    regions = "with regions" if bundle.description.wrapped[-1].maps else "without regions, as the graph has no maps"
    show(f"Wrote {bundle.title} to {out}, {regions}. It passed its self-test.")
    show(f"Measure it on your own cases: `dicom-node evaluate --model {out} --data MANIFEST --out DIR`.")


@app.command("list")
def list_models(as_json: Json = False, data_dir: DataDir = None, config: Config = None) -> None:
    """List the models in the data folder: the active one, those before it, and the candidates."""
    from dicom_node.config.loading import load_settings
    from dicom_node.models.registry import ModelRegistry

    settings = load_settings(config, data_dir=data_dir)
    pins = (registry := ModelRegistry(settings.data_dir)).pins()
    states = dict.fromkeys(pins.promoted, "earlier") | dict.fromkeys(pins.promoted[-1:], "active")
    for name, state in (states | dict.fromkeys(pins.candidates, "candidate")).items():
        title = registry.open(name).title
        show(json.dumps({"digest": name, "title": title, "state": state}) if as_json else f"{name}  {state:9}  {title}")
    if not as_json and not states:
        show(f"Nothing is pinned in {settings.data_dir} yet. The first start pins the default model.")


@app.command()
def export(file: Path, model: Model = None, data_dir: DataDir = None, config: Config = None) -> None:
    """Write the whole model into one file, for a server with no internet."""
    from dicom_node import UserError
    from dicom_node.config.loading import load_settings
    from dicom_node.models import archive
    from dicom_node.models.registry import serving

    if file.is_dir() or not file.parent.is_dir():
        raise UserError(f"{file} cannot be written. Name a file in a folder that exists.")
    archive.pack(bundle := serving(load_settings(config, model=model, data_dir=data_dir)), file)
    show(f"Wrote {bundle.title} to {file}, {file.stat().st_size / 1e6:.0f} MB. `dicom-node model import` reads it.")


@app.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(exists=True, help="From `model export`; or a bundle's folder.")],
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Test a model and add it to the data folder: as the active one if it is the first, else as a candidate."""
    import tempfile

    from dicom_node.config.loading import load_settings
    from dicom_node.models import archive
    from dicom_node.models.registry import ModelRegistry
    from inference.bundle import Bundle
    from inference.cache import cache_folder

    settings = load_settings(config, data_dir=data_dir)
    registry = ModelRegistry(settings.data_dir)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        _test(bundle := Bundle.open(file) if file.is_dir() else archive.unpack(file, Path(scratch)), settings)
        if (settings.data_dir / "spool").exists() and not registry.pins().promoted:
            registry.add(Bundle.open())  # a node has served here, and an import must not change its model
        registry.add(bundle, replace=True)
    pins = registry.pins()
    if bundle.short_digest in pins.candidates:
        return show(f"{bundle.title} is a candidate. `dicom-node model promote {bundle.short_digest}` makes it active.")
    state = "the active model" if bundle.short_digest == pins.promoted[-1] else "an earlier model"
    return show(f"{bundle.title} is {state} in {settings.data_dir}.")


@app.command()
def compare(
    digest: Digest = None,
    as_json: Json = False,
    data_dir: DataDir = None,
    database: Database = None,
    config: Config = None,
) -> None:
    """List the images on which a candidate, run with --shadow-candidate, disagrees with what was served."""
    from dicom_node.models.comparer import compared
    from dicom_node.models.registry import ModelRegistry

    agreeing = Counter[bool | None]()
    with open_store(config, data_dir, database) as store, store.reading() as connection:
        candidate = ModelRegistry(store.folder).candidate(digest)
        for one in compared(connection, candidate.short_digest):
            agreeing[one["agree"]] += 1
            if one["agree"] is not False:
                continue
            auditing.record(store, "saw it in a comparison of models", [one["id"]])
            if as_json:
                print(json.dumps(one))
                continue
            show(f"Job {one['id']}, accession {one['accession'] or 'none'}")
            for who in ("served", "candidate"):
                show(f"  {who:9}  {verdict(one[who])}")
    if not as_json:
        show(f"{candidate.title} {_agreement(agreeing)}")


def _agreement(agreeing: Counter[bool | None]) -> str:
    differing, seen, apart = agreeing[False], agreeing.total(), agreeing[None]
    if not seen:
        return "has seen no image yet. Start the node with --shadow-candidate."
    if not apart:
        return f"disagrees on {differing} of the {seen} images that it has seen."
    others = f" It disagrees on {differing} of the other {seen - apart}." if seen > apart else ""
    return f"cannot be compared on {apart} images: it shares no finding with the model that scored them.{others}"


@app.command()
def promote(digest: Digest = None, data_dir: DataDir = None, config: Config = None) -> None:
    """Make a candidate the active model, if it passes its self-test."""
    from dicom_node.config.loading import load_settings
    from dicom_node.models.registry import ModelRegistry

    registry = ModelRegistry((settings := load_settings(config, data_dir=data_dir)).data_dir)
    _test(bundle := registry.candidate(digest), settings)
    registry.promote(bundle)
    _announce(bundle, settings)


@app.command()
def rollback(data_dir: DataDir = None, config: Config = None) -> None:
    """Make the model before the active one active again."""
    from dicom_node.config.loading import load_settings
    from dicom_node.models.registry import ModelRegistry

    registry = ModelRegistry((settings := load_settings(config, data_dir=data_dir)).data_dir)
    _test(bundle := registry.predecessor(), settings)
    registry.roll_back()
    _announce(bundle, settings)


def _test(bundle: "Bundle", settings: "Settings") -> None:
    from inference.ensemble import Ensemble

    show(f"{Ensemble.load(bundle, settings.runtime).title} passed its self-test.")


def _announce(bundle: "Bundle", settings: "Settings") -> None:
    show(f"{bundle.title} is the active model. Restart each node to serve it.")
    if settings.model:
        show(f"The setting model = {settings.model} overrides that: remove it first.")
