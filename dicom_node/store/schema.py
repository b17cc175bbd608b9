"""The tables. Times are seconds since 1970 on the database's clock. A change here needs a migration."""

from typing import Any

import sqlalchemy
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    Table,
    UniqueConstraint,
    false,
)

REVISION = "0006"
UNFINISHED = ("pending", "uncommitted", "refused")
"""The states of a delivery that is not over."""
metadata = MetaData()
Id = BigInteger().with_variant(Integer, "sqlite")


class _Storable(sqlalchemy.TypeDecorator[str]):
    """PostgreSQL takes no NUL in text, and no long value in an index. A header can hold both."""

    impl, cache_ok = sqlalchemy.Text, True

    def __init__(self, longest: int | None = None) -> None:
        super().__init__()
        self.longest = longest

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and value.replace("\0", "\ufffd")[: self.longest]


Text = sqlalchemy.Text().with_variant(_Storable(), "postgresql")
Key = sqlalchemy.Text().with_variant(_Storable(200), "postgresql")

node = Table(
    "node",
    metadata,
    Column("device_uid", Text, primary_key=True),
    Column("secret", Text, nullable=False, doc="keys the pseudonyms"),
)


def _owner(name: str, table: str, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=nullable, **options)


patients = Table(
    "patients",
    metadata,
    Column("id", Id, primary_key=True),
    Column("patient_id", Key, nullable=False),
    Column("issuer", Key, nullable=False),
    UniqueConstraint("patient_id", "issuer"),
)

# The name, dates and accession number are those of the image that was analyzed last.
studies = Table(
    "studies",
    metadata,
    Column("id", Id, primary_key=True),
    _owner("patient", "patients", index=True),
    Column("public_id", Key, nullable=False, unique=True),
    Column("study_uid", Key, nullable=False),
    Column("study_date", Text, nullable=False, default=""),
    Column("study_time", Text, nullable=False, default=""),
    Column("accession", Key, nullable=False, default="", index=True),
    Column("patient_name", Text, nullable=False, default=""),
    Column("birth_date", Text, nullable=False, default=""),
    Column("result", Text, doc="the most serious of its current images'"),
    Column("priority", Text, doc="likewise"),
    Column("held", Boolean, nullable=False, server_default=false(), doc="some of its results were not sent"),
    Column("scanner", Key, nullable=False, server_default=""),
    Column("search_text", Text, nullable=False, server_default="", doc="see text_search.py for its index"),
    UniqueConstraint("study_uid", "patient"),
    Index("ix_studies_held", "held", "id"),  # partial
    Index("ix_studies_scanner", "scanner", "id"),
    Index("ix_studies_study_date", "study_date", "id"),
    Index("ix_studies_result", "result", "id"),
)

instances = Table(
    "instances",
    metadata,
    Column("id", Id, primary_key=True),
    _owner("study_id", "studies", index=True),
    Column("sop_instance_uid", Key, nullable=False),
    UniqueConstraint("sop_instance_uid", "study_id"),
)

analyses = Table(
    "analyses",
    metadata,
    Column("id", Id, primary_key=True, doc="the job's number"),
    _owner("instance_id", "instances", index=True),
    Column("replaced_by", Id, doc="null for its instance's current analysis"),
    Column("received_at", Double, nullable=False, index=True),
    Column("sender", Text, nullable=False),
    Column("backfill", Text, doc="its purpose: table, keep or send; null for a live image"),
    Column("accession", Key, nullable=False, default="", index=True, doc="as this object gave it"),
    Column("identity", JSON(none_as_null=True)),
    Column("file", Text, index=True),
    Column("pixels_since", Double, index=True, doc="starts its files' retention; null once they are gone"),
    Column("fingerprint", Text),
    Column("pixels", Text, doc="the digest of its picture"),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("reason_code", Text),
    Column("findings", JSON(none_as_null=True)),
    Column("result", Text, doc="the most serious of its findings'"),
    Column("headline", Text),
    Column("impression", Text),
    Column("priority", Text),
    Column("notes", JSON(none_as_null=True)),
    Column("overlay", JSON(none_as_null=True), doc="how it is shown: its orientation and outlines"),
    Column("model_name", Text),
    Column("model_version", Text),
    Column("model_digest", Text),
    Column("model_runtime", Text),
    Column("held", Text, doc="why its results were not sent"),
    Column("misfiled", Boolean, nullable=False, default=False, doc="until someone confirms that its results are gone"),
    Index("ix_analyses_misfiled", "misfiled"),  # partial; see its migration
    Index("ix_analyses_status", "status", "id"),
    Index("ix_analyses_result", "result", "id"),
    sqlite_autoincrement=True,
)

queue = Table(
    "queue",
    metadata,
    _owner("job_id", "analyses", primary_key=True),
    Column("sop_instance_uid", Key, nullable=False, index=True),
    Column("is_backfill", Boolean, nullable=False),
    Column("is_retry", Boolean, nullable=False),
    Column("crashes", Integer, nullable=False, default=0),
    Column("last_crash", Text),
    Column("last_error", Text, doc="why it was last put back, whether or not the image was to blame"),
    Column("queued_at", Double, nullable=False),
    Column("due_at", Double, nullable=False, doc="while leased, when the lease ends"),
    Column("lease", Text),
    Index("ix_queue_lease", "lease"),  # partial
)

results = Table(
    "results",
    metadata,
    Column("id", Id, primary_key=True),
    _owner("job_id", "analyses", nullable=True, index=True, doc="null for an alert"),
    Column("kind", Text, nullable=False, doc="of an object; or message, retraction or alert"),
    Column("payload", JSON(none_as_null=True), doc="what a message says; a DICOM object has a file instead"),
    Column("study_uid", Key, nullable=False),
    Column("series_uid", Text, nullable=False),
    Column("sop_class_uid", Text, nullable=False),
    Column("sop_instance_uid", Key, nullable=False, unique=True),
    Column("standing", Text, nullable=False, default="current", doc="current, replaced or withdrawn"),
    Column("rejected_by", Id, doc="the rejection note that names it"),
    Column("file", Text, index=True),
    Column("checksum", BigInteger, doc="the file's CRC-32"),
    Index("ix_results_rejected_by", "rejected_by"),  # partial
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Id, primary_key=True),
    _owner("result_id", "results", index=True),
    Column("destination", Text, nullable=False),
    Column("state", Text, nullable=False, default="pending", doc="one of UNFINISHED, delivered or cancelled"),
    Column("attempts", Integer, nullable=False, default=0),
    Column("refusals", Integer, nullable=False, default=0),
    Column("maybe_stored", Boolean, nullable=False, default=False, doc="sent at least once, and not refused"),
    Column("error", Text),
    Column("queued_at", Double, nullable=False),
    Column("due_at", Double, nullable=False, doc="while leased, when the lease ends"),
    Column("lease", Text),
    Column("transaction_uid", Text, doc="of the latest request for storage commitment"),
    Column("asks", Integer, nullable=False, default=0, doc="such requests since it was last sent"),
    Index("ix_deliveries_lease", "lease"),  # partial
    Index("ix_deliveries_state", "state", "destination", "due_at", "id"),
)

destinations = Table(
    "destinations",
    metadata,
    Column("name", Text, primary_key=True),
    Column("checked_at", Double, nullable=False, doc="when it was last sent something, or tested"),
    Column("down_since", Double),
    Column("error", Text, doc="null while it is up"),
)

events = Table(
    "events",
    metadata,
    Column("id", Id, primary_key=True),
    _owner("job_id", "analyses", index=True),
    Column("at", Double, nullable=False),
    Column("text", Text, nullable=False),
)

rejections = Table(
    "rejections",
    metadata,
    Column("sop_instance_uid", Key, primary_key=True),
    Column("study_uid", Key, primary_key=True),
    Column("patient_id", Key, primary_key=True),
    Column("issuer", Key, primary_key=True),
    Column("title", Text, nullable=False, doc="the code of the note's title"),
    Column("sent_again", Boolean, nullable=False),
    Column("at", Double, nullable=False, index=True),
)

backfills = Table(
    "backfills",
    metadata,
    Column("study_uid", Key, primary_key=True),
    Column("patient_id", Key, nullable=False),
    Column("purpose", Text, nullable=False),
    Column("state", Text, nullable=False, doc="moving, failed or done"),
    Column("at", Double, nullable=False, index=True),
)

candidate_results = Table(
    "candidate_results",
    metadata,
    _owner("job_id", "analyses", primary_key=True),
    Column("digest", Text, primary_key=True, doc="of the candidate model"),
    Column("summary", JSON(none_as_null=True), doc="null while a node works on it"),
    Column("at", Double, nullable=False),
)

label_imports = Table(
    "label_imports",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", Double, nullable=False),
    Column("user_name", Text, nullable=False),
    Column("findings", JSON, nullable=False),
    Column("studies", Integer, nullable=False),
    Column("undone_at", Double),
)

readings = Table(
    "readings",
    metadata,
    Column("id", Id, primary_key=True),
    _owner("instance_id", "instances", index=True),
    Column("reading", Text, nullable=False, index=True, doc="its id, which its rows share"),
    Column("images", Integer, nullable=False, doc="how many rows it was made with"),
    Column("origin", Text, nullable=False, doc="opinion, review, amendment or import"),
    Column("reader_id", Text, nullable=False),
    Column("reader", Text, nullable=False),
    Column("answers", JSON, nullable=False, doc="by finding: true, false, or null for cannot tell"),
    Column("at", Double, nullable=False),
    Column("import_id", Id, index=True),
    Column("withdrawn_at", Double),
    Column("withdrawn_by", Text),
    Index("ix_readings_origin", "origin", "reader_id"),
)

reviews = Table(
    "reviews",
    metadata,
    Column("ticket", Text, primary_key=True),
    _owner("instance_id", "instances", index=True),
    Column("reader_id", Text, nullable=False),
    Column("drawn_at", Double, nullable=False),
    Column("answered_at", Double, index=True),
    Column("wants_second", Boolean, nullable=False, default=False, index=True),
)

# These four follow from the analyses and the readings. `answers.refresh` writes them.
study_findings = Table(
    "study_findings",
    metadata,
    _owner("study_id", "studies", primary_key=True),
    Column("model", Text, primary_key=True, doc="empty for what was served; for a labelled study also each digest"),
    Column("finding", Text, primary_key=True),
    Column("result", Text, nullable=False),
    Column("probability", Double, nullable=False),
    Index("ix_study_findings_model", "model", "finding", "result", "study_id"),
    sqlite_with_rowid=False,
)

study_labels = Table(
    "study_labels",
    metadata,
    _owner("study_id", "studies", primary_key=True),
    Column("finding", Text, primary_key=True),
    Column("label", Text, nullable=False, doc="yes, no, unsure or disputed"),
    Index("ix_study_labels_label", "label", "finding", "study_id"),
    sqlite_with_rowid=False,
)

# All that Performance counts, so that it reads none of the large tables.
labelled_results = Table(
    "labelled_results",
    metadata,
    Column("study_id", Id, primary_key=True),
    Column("finding", Text, primary_key=True),
    Column("model", Text, primary_key=True, doc="a digest; each label also has a row with no model and no result"),
    Column("label", Text, nullable=False),
    Column("study_date", Text, nullable=False),
    Column("scanner", Key, nullable=False),
    Column("result", Text),
    Column("probability", Double),
    ForeignKeyConstraint(["study_id", "finding"], list(study_labels.primary_key), ondelete="CASCADE"),
    Index("ix_labelled_results_model", "model", "finding", "label", "result", "study_date", "scanner", "probability"),
    sqlite_with_rowid=False,
)

# The studies that have had blind reviews by more than one reader, withdrawn or not.
several_readers = Table("several_readers", metadata, _owner("study_id", "studies", primary_key=True))

tallies = Table(
    "tallies",
    metadata,
    Column("scanner", Text, primary_key=True),
    Column("week", Integer, primary_key=True, autoincrement=False, doc="since Monday 5 January 1970, UTC"),
    Column("finding", Text, primary_key=True, doc="empty for the whole image, by its highest score"),
    Column("outcome", Text, primary_key=True, doc="a result, or unscored"),
    Column("band", Integer, primary_key=True, autoincrement=False),
    Column("images", Integer, nullable=False),
)

alerts = Table(
    "alerts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("since", Double, nullable=False),
    Column("text", Text, nullable=False),
)

refused_senders = Table(
    "refused_senders",
    metadata,
    Column("ae_title", Key, primary_key=True),
    Column("address", Key, primary_key=True),
    Column("times", Integer, nullable=False),
    Column("last_at", Double, nullable=False),
)
