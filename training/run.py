"""A training run, from a recipe and manifests to a bundle and its report."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np

from inference.bundle import Description, Finding, MeasureText, Neck
from inference.fusion import decide
from inference.networks.assembly import within
from training.data.batches import Batches
from training.data.examples import Example
from training.data.features import FeatureStore
from training.data.weights import Origin, resolve_members
from training.evaluation.controls import sample
from training.evaluation.cross_validation import CrossValidation
from training.evaluation.int8 import try_int8
from training.evaluation.metrics import Figures, member_figures
from training.evaluation.outcomes import Outcome
from training.evaluation.report import write_card, write_report
from training.fitting.calibration import uncalibrated
from training.fitting.ensemble import FittedEnsemble
from training.fitting.fine_tuning import fine_tune
from training.fitting.gate import choose_gate
from training.fitting.members import Fitted, Fitter
from training.fitting.training_set import TrainingSet
from training.plan import Plan
from training.progress import console
from training.recipe import FineTuning, Recipe
from training.saving import save_bundle

SAMPLE = 256
UNFINISHED = ".unfinished"
Candidates = dict[str, list[Fitted]]


def fit(recipe: Recipe, plan: Plan, origins: dict[str, list[Origin]], out: Path) -> tuple[FittedEnsemble, Candidates]:
    """The ensemble of each member's best head, and all the heads that were tried."""
    work = _work_folder(out, recipe, plan, origins)
    if recipe.fine_tuning:
        return _fine_tuned(recipe, recipe.fine_tuning, plan, origins, work), {}
    store = _feature_store(recipe, plan, origins)
    fitter = Fitter(recipe, store, _training_set(recipe, plan, store), work)
    candidates = {name: fitter.candidates(name, its_origins) for name, its_origins in origins.items()}
    members = {name: min(heads, key=lambda fitted: fitted.validation_loss) for name, heads in candidates.items()}
    return FittedEnsemble(recipe, plan, store, members), candidates


def _fine_tuned(
    recipe: Recipe, settings: FineTuning, plan: Plan, origins: dict[str, list[Origin]], work: Path
) -> FittedEnsemble:
    """The weights are rounded to the 16 bits that are stored, before anything is measured."""
    starts, batches = [its[0] for its in origins.values()], Batches(recipe, settings, plan)
    done = fine_tune(starts, batches, settings, len(plan.learned), recipe.seed, work)
    tensors = {name: tensor.astype(np.float16) for name, tensor in done.tensors.items() if name.startswith("member")}
    neck = Neck(width=settings.width, lungs=any(case.lung_mask for case in batches.cases))
    tuned = [Origin.fine_tuned(one.backbone, neck, within(tensors, f"member{at}.")) for at, one in enumerate(starts)]
    members = {name: Fitted.fine_tuned(origin, done.curve) for name, origin in zip(origins, tuned, strict=True)}
    return FittedEnsemble(recipe, plan, FeatureStore(tuned, recipe.preprocessing, []), members)


def train(recipe: Recipe, plan: Plan, out: Path, without: Collection[str], notes: list[str]) -> Figures:
    origins = resolve_members(recipe, without, notes)
    for note in notes:
        console.print(note)
    ensemble, candidates = fit(recipe, plan, origins, out)
    store, members = ensemble.store, ensemble.members
    gate = choose_gate(store, ensemble.backbones, plan, notes)
    validation = CrossValidation(ensemble, gate)

    shipped = {finding.name for finding in validation.findings}
    parts = {f"member{index}": fitted.tensors_for(validation.shipped) for index, fitted in enumerate(members.values())}
    parts |= {"gate": gate.final.tensors if gate else {}, "measures": validation.measure_tensors}
    description = Description(
        name=recipe.name,
        version=recipe.version,
        replaces=recipe.replaces,
        preprocessing=recipe.preprocessing,
        members=[fitted.member for fitted in members.values()],
        findings=validation.findings,
        measures=[MeasureText(**measure.model_dump(exclude={"helped_by"})) for measure in validation.measures],
        not_assessed=[*recipe.not_assessed, *(one.text.term for one in plan.learned if one.text.name not in shipped)],
        gate=gate.final.limits if gate else None,
        population=recipe.population,
        provenance={
            "recipe": recipe.model_dump(mode="json", exclude={"weights", "limits", "subsets"}),
            "images": Counter(case.manifest.stem for case in plan.cases),
            "notes": notes,
        },
    )
    tensors = {f"{part}.{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
    description = save_bundle(description, tensors, out)

    figures = validation.figures(description) | {
        "method": "on the test part" if plan.has_test else "out of fold",
        "notes": notes,
        "curves": {fitted.member.title: fitted.curves for fitted in members.values()}
        if candidates
        else {"All members": next(iter(members.values())).curves},
        "heads": _head_comparison(recipe, plan, store, candidates),
        "ms_per_image": {
            f"{fitted.member.title}, backbone on one core": sum(
                store.backbones[one].milliseconds for one in fitted.member.backbones
            )
            for fitted in members.values()
            if not fitted.member.tuned
        },
    }
    if recipe.int8:
        cases = [one.case for one in sample([one for one in validation.outcomes if one.case.is_frontal], recipe.int8)]
        for_ranges = sorted(plan.select(plan.teaching), key=lambda case: case.order)[:SAMPLE]
        description, figures["int8"] = try_int8(out, for_ranges, cases)
    write_report(out, description, figures, validation.outcomes, validation.headline())
    write_card(out, description, figures, recipe)
    shutil.rmtree(out / UNFINISHED)
    return figures


def _work_folder(out: Path, recipe: Recipe, plan: Plan, origins: dict[str, list[Origin]]) -> Path:
    """Fitted parts wait here. Only a run of the same recipe on the same files picks them up."""
    digest = hashlib.sha256(
        recipe.model_dump_json(
            include={"seed", "preprocessing", "heads", "member_heads", "spatial", "split", "fitting", "members"}
        ).encode()
    )
    if recipe.fine_tuning:  # not its stages: a checkpoint's name holds those
        drawn = [one.recipe.drawn for one in plan.learned]
        digest.update(repr((recipe.fine_tuning.model_dump(exclude={"stages"}), recipe.label_rules, drawn)).encode())
    digest.update(repr([(name, [one.identity for one in its]) for name, its in origins.items()]).encode())
    digest.update(plan.parts.tobytes() + b"".join(one.teaches.tobytes() + one.labels.tobytes() for one in plan.learned))
    for case in plan.select(plan.teaching | plan.locating):
        status, boxes = case.path.stat(), [one.boxes(case) for one in plan.learned]
        digest.update(repr((case.name, boxes, case.text("lung_mask"), status.st_size, status.st_mtime_ns)).encode())
    if (work := out / UNFINISHED / digest.hexdigest()[:16]).exists():
        console.print("Resuming an interrupted run.")
    work.mkdir(parents=True, exist_ok=True)
    return work


def _feature_store(recipe: Recipe, plan: Plan, origins: dict[str, list[Origin]]) -> FeatureStore:
    teaching = plan.select(plan.teaching)
    largest = Counter(case.manifest for case in teaching).most_common(1)[0][0]
    sample = sorted((case for case in teaching if case.manifest == largest), key=lambda case: case.order)[:SAMPLE]
    frozen = [] if recipe.fitting.tune else [origin for its in origins.values() for origin in its]
    augmented = bool(recipe.fitting.augmentations)
    return FeatureStore(
        frozen, recipe.preprocessing, [Example(case, index % 2 * augmented) for index, case in enumerate(sample)]
    )


def _training_set(recipe: Recipe, plan: Plan, store: FeatureStore) -> TrainingSet:
    boxes = [[target.boxes(case) for target in plan.learned] for case in plan.cases]
    real = np.flatnonzero(plan.teaching | plan.locating & [any(its) and not recipe.heads for its in boxes])
    labels = np.stack([np.where(one.teaches, one.labels, np.nan) for one in plan.learned], axis=1)
    clear = sorted(real[labels[real, 0] == 0].tolist(), key=lambda row: plan.cases[row].order)
    rows = np.array([*real, *clear[: recipe.spatial.drawn]])
    drawn = np.arange(len(rows)) >= len(real)
    labels = labels[rows]
    labels[drawn] = [1, *[np.nan] * (len(plan.learned) - 1)]

    pictures = 1 if recipe.fitting.tune else 1 + recipe.fitting.augmentations
    examples = [
        Example(plan.cases[row], draw, lesions="opacities" if on else "", boxes=boxes[row])
        for row, on in zip(rows, drawn, strict=True)
        for draw in range(pictures)
    ]
    boxed = np.array([[bool(one) for one in boxes[row]] for row in rows])
    boxed[drawn, 0] = True
    return TrainingSet(
        store.load(examples, "Reading the training images"), pictures, labels, plan.parts[rows], boxed, drawn
    )


def _head_comparison(recipe: Recipe, plan: Plan, store: FeatureStore, candidates: Candidates) -> Figures:
    """Each head alone on the test part, beside the validation loss by which one was chosen."""
    if not (every := [fitted for heads in candidates.values() if len(heads) > 1 for fitted in heads]):
        return {}
    target = plan.learned[0]
    rows = np.flatnonzero(target.teaches & plan.reported)
    ensemble = FittedEnsemble(recipe, plan, store, {str(index): fitted for index, fitted in enumerate(every)})
    scorings = ensemble.score([Example(plan.cases[row]) for row in rows], "Comparing the heads")
    text = Finding(**dict(target.text), calibration=uncalibrated(0.5), member_weights=[1 / len(every)] * len(every))
    outcomes = [
        Outcome(plan.cases[row], plan.groups[row], scores=decide([text], {text.name: scoring.logits[:, 0]}))
        for row, scoring in zip(rows, scorings, strict=True)
    ]
    alone = member_figures(outcomes, text.name, [f"{fitted.member.title}, {fitted.member.head}" for fitted in every])
    pairs = zip(alone.items(), every, strict=True)
    return {title: found | {"validation_loss": round(fitted.validation_loss, 5)} for (title, found), fitted in pairs}
