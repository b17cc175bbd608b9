"""Who gets an image's results, and who hears of them."""

from dicom_node.analyze.summary import overall
from dicom_node.analyze.task import Outcome
from dicom_node.config.settings import Settings
from dicom_node.store.jobs import SHADOW, Route

NEWS_FOR_DAYS = 1  # yesterday's study may be an hour old


def route(settings: Settings, outcome: Outcome, backfill: bool) -> Route:
    if settings.shadow:
        return Route({}, SHADOW)
    if not settings.queues:
        return Route({}, "no destination was configured")
    kinds = {name: recipient.send for name, recipient in settings.recipients.items()}
    if backfill:  # old by design, and no news
        return Route(kinds)
    age = (outcome.identity and outcome.identity.age_in_days()) or 0
    if settings.max_study_age_days is not None and age > settings.max_study_age_days:
        return Route({}, f"the study was more than {settings.max_study_age_days} days old")
    result = overall(outcome.summary or {})
    notify = [
        name for name, notifier in settings.notifiers.items() if result in notifier.results and age <= NEWS_FOR_DAYS
    ]
    return Route(kinds, None, notify)
