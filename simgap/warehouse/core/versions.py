"""Digests that are equal for episodes of an unchanged agent, or of an unchanged simulator."""

from simgap._util.jsontext import digest
from simgap.episode import Episode, Player
from simgap.study.settings import FILES, ConversationSettings

# These are stored with the agent's settings, and are the study's own.
_CONVERSATION = tuple(ConversationSettings.model_fields)


def versions_of(episode: Episode) -> dict[str, str | None]:
    agent, user = (episode.players.get(side) for side in ("agent", "user"))
    options = [agent.configured.get(name) for name in _CONVERSATION] if agent else []
    files = [player.configured.get(FILES) for player in episode.players.values()]
    read = [player.read_files for player in episode.players.values()]
    # The count comes first, so that a batch's largest is that of the episodes by which all files had been read.
    of_files = f"{sum(map(len, read)):04}-{digest([files, read])[:12]}" if any(files) or any(read) else None
    return {
        "agent_version": _version(agent),
        "user_version": _version(user, *options),
        "files_version": of_files,
    }


def _version(player: Player | None, *more: object) -> str | None:
    """None where a change could not be seen: in a recorded episode, or behind an address that has no `version`."""
    if player is None or not player.usage.calls:
        return None
    settings = {name: value for name, value in player.configured.items() if name not in (*_CONVERSATION, FILES)}
    if settings.get("endpoint") and not settings.get("version"):
        return None
    return digest([settings, sorted(player.model_versions), *more])[:12]
