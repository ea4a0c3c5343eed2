"""Reasons to doubt the other marts. The Great Expectations checkpoint adds its results to these rows."""

from collections.abc import Iterator
from itertools import chain, compress

import polars as pl

from simgap._util.figures import what_is_lacking
from simgap.episode.frames import AGENT, SERIES, USER, Row, each, is_human, is_scored
from simgap.episode.participants import CROSSED, TOO_FEW
from simgap.scoring.attribution.source import JUDGED
from simgap.store.counted import LeftOut
from simgap.study.settings import Study
from simgap.warehouse.keys import PerEpisode, WithSyntheticFlag
from simgap.warehouse.marts.disparities import large_enough, reference_of, same_answer
from simgap.warehouse.marts.episode_checks import EPISODE_CHECKS
from simgap.warehouse.marts.hang_ups import HANGS_UP, HangUps
from simgap.warehouse.marts.panel import Panel
from simgap.warehouse.marts.pooling import mixed_settings, mixed_task_versions
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.table import column, count


class DataQuality(WithSyntheticFlag, name="marts.data_quality"):
    """One row per doubt about the data, and one per suite of expectations that this file was checked against."""

    check_name: str = column("What was checked.")
    severity: str = column(
        "`warning`, `info`, or `gate` for a check that blocks publishing.", isin=["warning", "info", "gate"]
    )
    passed: bool = column("False for every doubt.")
    benchmark: str = column("The pack's name, where the row is about one.", null=True)
    agent: str = column("The agent's name, where the row is about one.", null=True)
    user_kind: str = column("`human` or `simulated`, where the row is about one.", null=True)
    simulator: str = column("The simulator's name, where the row is about one.", null=True)
    affected: int = count("Episodes, people or rows concerned.")
    detail: str = column("The finding, in words.")
    example_episode_id: str = column("One to look at with `simgap show`.", null=True)


class DoubtedEpisodes(PerEpisode, WithSyntheticFlag, name="marts.doubted_episodes"):
    """One row per doubt of `marts.data_quality` about an agent's episodes, and episode that raises it. It lacks the two
    about people's ids, which are as a rule about all of them. A shared copy has no rows."""

    check_name: str = column("With the next four, the row of `marts.data_quality`.")
    benchmark: str = column("As there.")
    agent: str = column("As there.")
    user_kind: str = column("As there.", null=True)
    simulator: str = column("As there.", null=True)


@mart(DataQuality)
def rows(doubts: list[Row]) -> Iterator[Row]:
    return ({name: value for name, value in row.items() if name != "episode_ids"} for row in doubts)


@mart(DoubtedEpisodes)
def episode_rows(doubts: list[Row]) -> Iterator[Row]:
    for row in doubts:
        if row.get("agent") and not row["check_name"].startswith("transcript_without"):
            key = {name: row.get(name) for name in ("check_name", *USER, "is_synthetic")}
            yield from (key | {"episode_id": one} for one in sorted(row.get("episode_ids", ())))


@shared
def doubts(
    current: pl.DataFrame,
    episodes: pl.DataFrame,
    batches: pl.DataFrame,
    participants: pl.DataFrame,
    participant_attributes: pl.DataFrame,
    episode_attributes: pl.DataFrame,
    rulings: pl.DataFrame,
    attributions: pl.DataFrame,
    players: pl.DataFrame,
    set_aside: pl.DataFrame,
    left_out: LeftOut,
    panels: list[Panel],
    hang_ups: HangUps,
    study: Study,
) -> Iterator[Row]:
    for series, found in sorted(hang_ups.items()):
        detail = f"{found.height:,} episodes {HANGS_UP}, so its rate says little of the agent"
        yield dict(zip(SERIES, series, strict=True)) | _doubt("hangs_up", found, detail) | {"user_kind": "simulated"}
    listed = pl.col("participant_id").is_in(participants["participant_id"].implode()).fill_null(False)
    listed |= pl.col("episode_id").is_in(episode_attributes["episode_id"].implode())
    cut_off = players.filter("scored", pl.col("faults").list.contains("cut_off"))["episode_id"]
    was_cut_off = pl.col("episode_id").is_in(cut_off.implode())
    marked = current.with_columns(has_participant=listed, was_cut_off=was_cut_off)
    # One query finds the few checks that are worth a query of their own.
    signs = [raised for _, raised, _ in EPISODE_CHECKS] + [pl.col("verdict_doubts").list.len() > 0]
    by_user = marked.group_by(USER).agg(sign.any().alias(f"sign {at}") for at, sign in enumerate(signs))
    by_user = by_user.filter(pl.any_horizontal(pl.exclude(USER)))
    raised_for = {row[: len(USER)]: row[len(USER) :] for row in by_user.rows()}
    for user, theirs in each(marked.join(by_user, USER, "semi", nulls_equal=True, maintain_order="left"), *USER):
        are_raised = raised_for[*user.values()]
        for name, raised, meaning in compress(EPISODE_CHECKS, are_raised):
            found = theirs.filter(raised)
            meaning = meaning.replace("{lacking}", what_is_lacking(found.height, found.filter(task_id="").height))
            yield user | _doubt(name, found, f"{found.height:,} of {theirs.height:,} episodes {meaning}")
        doubted = theirs.select("episode_id", "is_synthetic", "verdict_doubts").explode("verdict_doubts").drop_nulls()
        for doubt, found in each(doubted, "verdict_doubts"):
            name, _, meaning = doubt["verdict_doubts"].partition(": ")
            yield user | _doubt(name, found, f"{found.height:,} of {theirs.height:,} episodes {meaning}")
    origins = current.select(*USER, "origin", "episode_id", "success", "is_synthetic").filter(is_scored)
    for agent, theirs in each(origins, *AGENT):
        unknown = theirs.filter(origin="ingested")
        # People are always ingested. Recorded runs pooled with our own under one name are more of a surprise.
        pooled = theirs.select(pl.col("origin").n_unique().over("simulator").max() > 1).item()
        if unknown.height and theirs.select("user_kind", "simulator", "origin").n_unique() > 1:
            detail = (
                f"{unknown.height:,} ingested episodes join others by the agent's name alone; its settings are unknown"
            )
            yield agent | _doubt("unknown_settings", unknown, detail) | {"severity": "warning" if pooled else "info"}
    for mixed in chain(mixed_settings(current), mixed_task_versions(current)):
        yield _doubt(mixed.check_name, mixed.episodes, mixed.detail) | mixed.key
    for batch in batches.filter("in_marts", pl.col("coverage") < 1).iter_rows(named=True):
        missing = batch["planned"] - round(batch["planned"] * batch["coverage"])
        detail = f"batch {batch['batch']} lacks {missing:,} of its {batch['planned']} planned episodes"
        yield (
            _warning("incomplete_batch", missing, detail)
            | {name: batch.get(name) for name in (*USER, "is_synthetic")}
            | {"user_kind": "simulated"}
        )
    for key, own in each(batches.filter(~pl.col("scratch")), *SERIES):
        used, largest = own.filter("in_marts"), own.sort("scored", "sequence").row(-1, named=True)
        if 2 * (count := int(used["scored"].sum())) < largest["scored"] and not study.batches:
            detail = (
                f"marts use its newest batch, {used['batch'][0]}, with {count:,} episodes; batch {largest['batch']} "
                f"has {largest['scored']:,}. To use that, name it in `batches`, or retract the newer"
            )
            yield key | _doubt("small_batch", used, detail) | {"user_kind": "simulated", "affected": count}
    yield from _of_the_judge(current, episodes, rulings, attributions, study)
    yield from _of_the_study(episodes, participant_attributes, panels, study)
    yield from _of_the_store(episodes, participants, set_aside, left_out)


def _of_the_judge(
    current: pl.DataFrame, episodes: pl.DataFrame, rulings: pl.DataFrame, attributions: pl.DataFrame, study: Study
) -> Iterator[Row]:
    ruled = rulings.drop_nulls("reason").select("episode_id", void=pl.col("verdict").is_null())
    sourced = attributions.filter(layer=JUDGED).select("episode_id", void=pl.col("source") == "undetermined")
    rulings = pl.concat([ruled, sourced]).join(episodes.select("episode_id", "is_synthetic"), on="episode_id")
    if (void := rulings.filter("void")).height:
        detail = f"{void.height:,} of the judge's {rulings.height:,} replies are void; see `simgap judge --retry-void`"
        yield _doubt("void_rulings", void, detail)
    people = current.filter(is_human, is_scored)
    if study.judge and not study.judge.allow_human_text and people.height:
        detail = "people's words are not sent to the judge, so only simulators have its rulings; see allow_human_text"
        yield _doubt("people_not_judged", people, detail) | {"severity": "info"}


def _of_the_study(
    episodes: pl.DataFrame, participant_attributes: pl.DataFrame, panels: list[Panel], study: Study
) -> Iterator[Row]:
    """Settings that name something which is not there."""
    for name in sorted(set(study.batches) - set(episodes["batch"])):
        yield _warning("unknown_batch", 1, f"study.toml names the batch {name}, which has no episodes")
    analysis, known = study.analysis, set(participant_attributes["attribute"])
    given = analysis.model_dump(exclude_unset=True)
    named = {*(analysis.attributes or ()), *given.get("covariates", ()), *chain(*given.get("crossings", ()))}
    named |= {part for attribute in analysis.reference_groups for part in attribute.split(CROSSED)}
    for name in sorted(named - known) if known else ():
        detail = f"study.toml names the attribute {name}, but participants have only {', '.join(sorted(known))}"
        yield _warning("unknown_attribute", 1, detail)
    for panel in panels:
        about = panel.key | {"is_synthetic": any(group.marks["is_synthetic"] for group in panel.groups)}
        if panel.groups and panel.simulators and analysis.reference_simulator and not panel.reference:
            detail = f"the reference simulator {analysis.reference_simulator} has no episodes, so others set the levels"
            yield _warning("no_reference_simulator", 1, detail) | about
        for attribute, groups in panel.attributes().items():
            wanted, used = analysis.reference_groups.get(attribute), reference_of(large_enough(groups), analysis)
            if wanted and used and not same_answer(wanted, used):
                detail = f"the reference group {wanted} of {attribute} has {TOO_FEW}, so {used} is used"
                yield _warning("no_reference_group", 1, detail) | about
    declared = {name: agent.capability is not None for name, agent in study.agents.items()}
    lacking = sorted({p.key["agent"] for p in panels if p.groups and not declared.get(p.key["agent"])})
    if lacking and any(declared.values()):
        detail = (
            f"no capability is declared for {', '.join(lacking)}, so agents compared with them have theirs measured"
        )
        yield _warning("undeclared_capability", len(lacking), detail)


def _of_the_store(
    episodes: pl.DataFrame, participants: pl.DataFrame, set_aside: pl.DataFrame, left_out: LeftOut
) -> Iterator[Row]:
    if left_out.repeated:
        detail = f"{left_out.repeated:,} conversations are in more than one file, and count once"
        yield _warning("duplicate_conversation", left_out.repeated, detail)
    if count := left_out.conflicting:
        detail = f"{count:,} conversations are in two files under different agents or users, and count for each"
        yield _warning("conflicting_labels", count, detail)
    if retracted := len(left_out.retracted):
        yield _warning("retracted", retracted, f"{retracted:,} episodes are retracted") | {"severity": "info"}
    if count := set_aside.height:
        yield _warning("set_aside", count, f"{count:,} records could not be ingested; see core.set_aside")
    revoked = participants.filter("consent_revoked")
    if revoked.height:
        detail = f"consent is revoked for {revoked.height:,} of the participants, who still count. Give `simgap forget`"
        detail += " each id from: SELECT participant_id FROM core.participants WHERE consent_revoked"
        yield _doubt("consent_revoked", revoked, detail)
    idle = participants.join(episodes, on="participant_id", how="anti")
    if idle.height:
        detail = f"{idle.height:,} of {participants.height:,} participants have no transcript"
        yield _doubt("participant_without_transcript", idle, detail)


def _doubt(name: str, found: pl.DataFrame, detail: str) -> Row:
    ids = found.get_column("episode_id", default=pl.Series([], dtype=pl.String))
    return _warning(name, found.height, detail) | {
        "example_episode_id": ids.min(),
        "episode_ids": ids,
        "is_synthetic": found["is_synthetic"].any(),
    }


def _warning(name: str, affected: int, detail: str) -> Row:
    row = {"check_name": name, "severity": "warning", "passed": False, "affected": affected}
    return row | {"detail": detail, "is_synthetic": False}
