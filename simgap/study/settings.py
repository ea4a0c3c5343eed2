"""Every setting of a study. docs/study.md describes them; a test keeps the two in step."""

import re
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from simgap._util.jsontext import Record
from simgap.episode import Role, Side
from simgap.episode.participants import NO_ANSWER, age_band, attribute_name

Topic = Literal["sources", "assertions", "fidelity"]
Tier = Literal["standard", "flex"]
Alert = Literal["shift", "low_coverage", "model_changed"]

Persona = dict[str, str | int | float]
# The column that says how often a persona is drawn.
WEIGHT = "weight"
# Among a side's stored settings. It may change within a batch, because a named file may be the code's own log.
FILES = "files"

_SECRET_NAME = re.compile(r"(^|[_-])(key|token|secret|password|auth|authorization|cookie|credentials?)$", re.IGNORECASE)
# Labels that only look like keys.
_NO_SECRET = {"prompt_cache_key", "eos_token", "stop_token"}
_SECRET_VALUE = re.compile(r"^(Bearer|Basic) \S|\bsk-[\w-]{6}")
# Set by the runner on every call.
_OWNED = {"model", "messages", "tools", "stream", "n", "timeout", "max_retries", "num_retries", "api_base"}
# Seconds. Providers ask for this much on their slower tier.
FLEX_TIMEOUT = 900
_OR_RECORDED = "or recorded = true, if its episodes are only ingested"


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or (len(name) > 24 and not name.isupper()):
        raise ValueError("must be the name of an environment variable, such as OPENAI_API_KEY, not its value")
    return name


def _plain_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// address")
    if parts.password:
        raise ValueError("must not hold a password. Put the key in a variable, and name that instead.")
    return url


def _keyless(options: Any, name: str = "") -> Any:
    is_named_so = _SECRET_NAME.search(name) and name not in _NO_SECRET
    if is_named_so or (isinstance(options, str) and _SECRET_VALUE.search(options)):
        raise ValueError(f"{name} looks like a key, and options are stored. Use api_key_env.")
    inner = (
        options.items()
        if isinstance(options, dict)
        else [(name, v) for v in options]
        if isinstance(options, list)
        else []
    )
    for key, value in inner:
        _keyless(value, key)
    return options


def checked_personas(personas: list[Persona]) -> list[Persona]:
    weights = [row.get(WEIGHT, 1) for row in personas]
    if not all(isinstance(weight, int | float) and 0 <= weight < 1e12 for weight in weights):
        raise ValueError(f"each {WEIGHT} must be a number, 0 or more")
    if personas and not any(weights):
        raise ValueError(f"at least one {WEIGHT} must be above 0")
    return personas


VariableName = Annotated[str, AfterValidator(_variable_name)]
Url = Annotated[str, AfterValidator(_plain_url)]
Name = Annotated[str, Field(min_length=1)]
Attribute = Annotated[Name, AfterValidator(lambda name: " × ".join(map(attribute_name, name.split("×"))))]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class ModelSettings(Section):
    model: Name | None = None
    callable: Annotated[str, Field(pattern=r"^.+:[\w.]+$")] | None = None
    url: Url | None = None
    version: Name | None = None
    api_base: Url | None = None
    api_key_env: VariableName | None = None

    temperature: NotNegative | None = None
    top_p: Share | None = None
    max_tokens: Count | None = None
    seed: int | None = None
    reasoning_effort: str | None = None
    options: Annotated[dict[str, Any], AfterValidator(lambda options: _keyless(options))] = {}

    input_cost_per_token: NotNegative | None = None
    output_cost_per_token: NotNegative | None = None
    cache_read_input_token_cost: NotNegative | None = None
    cache_creation_input_token_cost: NotNegative | None = None
    prompt_caching: bool = True
    service_tier: Tier = "standard"
    concurrency: Count | None = None
    requests_per_minute: Positive | None = None
    timeout: Positive = 300
    ignore_files: list[Name] = []

    # Digests of its `callable`'s code, and of the other files that this names. `load_study` sets them.
    _code: str | None = None
    _files: str | None = None

    @property
    def code(self) -> str | None:
        return self._code

    @property
    def files(self) -> Record:
        return {FILES: self._files} if self._files else {}

    @property
    def played_by(self) -> str:
        """The name under which this kind of agent, user or judge is registered."""
        return next((name for name in ("callable", "url", "solo") if getattr(self, name, None)), "model")

    def identity(self) -> Record:
        """Who it is. An address is no part of that."""
        named = {"model": self.model, "callable": self.callable, "code": self.code, "version": self.version}
        return {name: value for name, value in named.items() if value} | ({"endpoint": True} if self.url else {})

    @property
    def is_scripted(self) -> bool:
        """One of the demo's models, whose episodes are synthetic."""
        return (self.model or "").startswith("scripted/")

    @property
    def keeps_cut_off_text(self) -> bool:
        # A judge's verdict may be whole although its reply is not.
        return isinstance(self, JudgeSettings) or getattr(self, "allow_cut_off", False)

    def sampling(self) -> Record:
        """The settings that shape what the model says, as LiteLLM takes them."""
        named = {"temperature", "top_p", "max_tokens", "seed", "reasoning_effort"}
        return {**self.model_dump(include=named, exclude_none=True), **self.model_dump(mode="json")["options"]}

    @model_validator(mode="before")
    @classmethod
    def _waits_longer_on_flex(cls, given: Any) -> Any:
        is_flex = isinstance(given, dict) and given.get("service_tier") == "flex"
        return {"timeout": FLEX_TIMEOUT} | given if is_flex else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.service_tier == "flex" and (not self.model or "service_tier" in self.options):
            raise ValueError("service_tier needs a model, and no service_tier among its options")
        given = [name for name in ("model", "callable", "url", "solo", "mix") if getattr(self, name, None)]
        if len(given) > 1:
            raise ValueError(f"needs either {given[0]} or {given[1]}, not both")
        if not (given or getattr(self, "recorded", False)):
            ways = 'model = "provider/name", callable = "file.py:name" or url = "http://…"'
            raise ValueError(f"needs either {ways}" + (f"; {_OR_RECORDED}" if hasattr(self, "recorded") else ""))
        if (self.input_cost_per_token is None) != (self.output_cost_per_token is None):
            raise ValueError("give both input_cost_per_token and output_cost_per_token, or neither")
        cache_prices = self.cache_read_input_token_cost, self.cache_creation_input_token_cost
        if self.input_cost_per_token is None and cache_prices != (None, None):
            raise ValueError("a price for cached tokens needs input_cost_per_token and output_cost_per_token too")
        if owned := sorted(_OWNED & self.options.keys()):
            raise ValueError(f"options cannot set {owned[0]}, which simgap sets itself")
        return self


class AgentSettings(ModelSettings):
    recorded: bool = False
    capability: float | None = None
    allow_human_text: bool = False
    prompt: str | None = None
    prompt_file: str | None = None
    prompt_addition: str | None = None

    def prompt_from(self, usual: str, policy: str) -> str:
        whole = usual if self.prompt is None else self.prompt.replace("{policy}", policy)
        return f"{whole.rstrip()}\n\n{self.prompt_addition}" if self.prompt_addition else whole

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt is not None and self.prompt_file is not None:
            raise ValueError("give prompt or prompt_file, not both")
        return self


class ExampleSettings(Section):
    """The real turns that a simulator is shown: so many for each message, from the training people's chats."""

    count: Annotated[int, Field(ge=1, le=50)]
    benchmark: Name
    # A time in UTC. Later chats would change the simulator under its name.
    stored_by: Name


class SimulatorSettings(ModelSettings):
    recorded: bool = False
    baseline: Name | None = None
    solo: bool = False
    survey: bool = False
    allow_cut_off: bool = False
    allow_human_text: bool = False
    examples: ExampleSettings | None = None
    retry_faults: Annotated[int, Field(ge=0, le=10)] = 0
    prompt: str | None = None
    prompt_file: str | None = None
    prompt_addition: str | None = None
    persona: dict[str, str | int] = {}
    # A file, until `load_study` has read it.
    personas: Annotated[list[Persona], AfterValidator(checked_personas)] | Name = []
    flip_roles: bool | None = None
    end_token: Name | None = None
    # A blend: other simulators, and how often each plays.
    mix: dict[Name, Positive] = {}

    @property
    def flips_roles(self) -> bool:
        """A chat model writes as the assistant, so its customer is called that. Own code gets the true roles."""
        return bool(self.model) if self.flip_roles is None else self.flip_roles

    def only_retries(self, other: "SimulatorSettings | None") -> bool:
        """It is `other`, but for drawing its faulty turns again."""
        aside = {"retry_faults", "baseline", "survey", "concurrency", "requests_per_minute", "timeout", "service_tier"}
        is_alike = other is not None and self.model_dump(exclude=aside) == other.model_dump(exclude=aside)
        return bool(is_alike and self.retry_faults and other and not other.retry_faults)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.mix and (others := sorted(self.model_fields_set - {"mix", "baseline", "recorded", "seed"})):
            raise ValueError(f"a mix takes no {others[0]}: each member plays with its own settings")
        if self.prompt is not None and self.prompt_file is not None:
            raise ValueError("give prompt or prompt_file, not both")
        if self.prompt is not None and "{instruction}" not in self.prompt:
            raise ValueError("prompt must contain {instruction}. To add to it instead, use prompt_addition.")
        if self.examples and not self.allow_human_text:
            raise ValueError("examples put your customers' words in its prompt, so they need allow_human_text = true")
        return self


class JudgeSettings(ModelSettings):
    rules_on: list[Topic] = list(get_args(Topic))
    allow_human_text: bool = False
    agents: list[Name] | None = None
    fidelity_sample: Count | None = None

    def ruling_key(self) -> list[Any]:
        """What its stored rulings are looked up by."""
        is_plain_model = self.identity().keys() == {"model"}
        return [self.model if is_plain_model else self.identity(), self.sampling()]


class OutcomeSettings(Section):
    """With neither a function nor a question, it describes an outcome from the logs."""

    callable: Annotated[str, Field(pattern=r"^.+:[\w.]+$")] | None = None
    question: Name | None = None
    checked_against: Attribute | None = None
    lower_is_better: bool = False

    # A digest of its `callable`'s code, and of the files that this names. `load_study` sets it.
    _code: str | None = None

    @property
    def code(self) -> str | None:
        return self._code

    @property
    def source(self) -> str | None:
        return "function" if self.callable else "judge" if self.question else None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.callable and self.question:
            raise ValueError("needs either callable or question, not both")
        if not self.source and (self.checked_against or "lower_is_better" not in self.model_fields_set):
            raise ValueError('needs either callable = "file.py:name" or question = "…"')
        return self


class ConversationSettings(Section):
    # None follows the pack's rules.
    max_steps: Count | None = None
    run_all_calls: bool | None = None
    finish_after_stop: bool = False


class BackendSettings(Section):
    concurrency: Count | None = None
    timeout: Positive = 60


class RetrySettings(Section):
    attempts: Count = 8
    first_wait: NotNegative = 0.5
    longest_wait: NotNegative = 30


class ScheduleSettings(Section):
    cron: str = "0 2 * * *"
    timezone: str = "UTC"
    inbox: str = "inbox"

    @field_validator("cron")
    @classmethod
    def _looks_like_cron(cls, cron: str) -> str:
        """Only its shape. What it means is for Prefect to say, in `simgap schedule` and `simgap check`."""
        if not re.fullmatch(r"@\w+|\S+(\s+\S+){4,6}", cron.strip()):
            raise ValueError('is not a cron line such as "0 2 * * *" or "@daily"')
        return cron

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError('is not a time zone such as "Africa/Nairobi" or "UTC"') from None
        return name


class AlertSettings(Section):
    min_shift: Share = 0.05
    false_alarms_per_year: Positive = 1
    min_coverage: Share = 0.95
    webhook: Url | None = None
    webhook_env: VariableName | None = None
    fail_on: list[Alert] = []


class DaskSettings(Section):
    scheduler: Name
    shards: Count | None = None
    simulation_only: bool = False
    allow_human_text: bool = False


class AnalysisSettings(Section):
    margin: Annotated[float, Field(gt=0, lt=1)] = 0.05
    reference_simulator: Name | None = None
    attributes: list[Attribute] | None = None
    reference_groups: dict[Attribute, Name] = {}
    crossings: list[Annotated[list[Attribute], Field(min_length=2, max_length=2)]] = [["dialect", "age"]]
    covariates: list[Attribute] = ["age", "education", "ai_exposure", "ai_usage"]
    weight_by_level: bool | None = None
    random_tasks: bool = False
    min_ufs: Share = 0.8
    word_lists: Name | None = None
    usi_patterns: Name | None = None
    usi_difficulty: Name | None = None

    @field_validator("crossings")
    @classmethod
    def _distinct(cls, crossings: list[list[str]]) -> list[list[str]]:
        if len({frozenset(pair) for pair in crossings if pair[0] != pair[1]}) < len(crossings):
            raise ValueError("each crossing needs two different attributes, and may be given once")
        return crossings


class QuestionSettings(Section):
    text: Name
    options: Annotated[list[Name], Field(min_length=1)]


class CollectSettings(Section):
    consent: Name
    agent: Name | None = None
    questions: dict[Attribute, QuestionSettings] = {}
    quotas: dict[Attribute, dict[Name, Annotated[int, Field(ge=0)]]] = {}
    tasks_each: Count = 4
    survey: bool = False
    completion_code: Name | None = None
    return_url: Url | None = None
    declined_code: Name | None = None
    declined_url: Url | None = None
    screened_out_code: Name | None = None
    screened_out_url: Url | None = None

    budget: NotNegative = 50
    max_participants: Count = 1000
    max_characters: Annotated[int, Field(ge=1, le=10_000)] = 2000
    max_turns: Count = 100
    requests_per_minute: Count = 30
    slow_after_seconds: Positive = 40
    abandon_after_minutes: Positive = 60

    @model_validator(mode="after")
    def _quotas_fit_questions(self) -> Self:
        for attribute, places in self.quotas.items():
            if attribute not in self.questions:
                raise ValueError(f"quotas.{attribute} needs a table [collect.questions.{attribute}]")
            if unknown := sorted(places.keys() - {*self.questions[attribute].options, NO_ANSWER}):
                raise ValueError(f"quotas.{attribute} names {unknown[0]}, which is not one of its question's options")
        for option in self.questions["age"].options if "age" in self.questions else ():
            if option.casefold() != NO_ANSWER.casefold():
                age_band(option)
        return self


class RedactionSettings(Section):
    always: bool = False
    patterns: dict[Name, Name] = {}
    phone_regions: Annotated[list[Name], Field(min_length=1)] = ["US", "GB"]


class ReportSettings(Section):
    include_people: bool = False


class GroupTraits(Section):
    clarity: Share
    tolerance: Share
    proficiency: Share


class SweepSettings(Section):
    idealisation: Share = 0.8
    groups: Annotated[dict[Name, GroupTraits], Field(min_length=1, max_length=12)] = {
        "Cirrus": GroupTraits(clarity=0.95, tolerance=0.6, proficiency=0.35),
        "Nimbus": GroupTraits(clarity=0.35, tolerance=0.5, proficiency=0.3),
    }

    @field_validator("groups")
    @classmethod
    def _not_everyone(cls, groups: dict[str, GroupTraits]) -> dict[str, GroupTraits]:
        if "all" in groups:
            raise ValueError("`all` stands for everyone. Give the group another name.")
        return groups


class Study(Section):
    benchmark: list[Name] = []
    tasks: Literal["all", "human"] | list[str] = "all"
    trials: Count = 5
    concurrency: Count = 32
    budget: NotNegative | None = None
    batches: list[Name] = []

    agents: dict[Name, AgentSettings] = {}
    simulators: dict[Name, SimulatorSettings] = {}
    tuned: list[Name] = []
    judge: JudgeSettings | None = None
    outcomes: dict[Attribute, OutcomeSettings] = {}
    conversation: ConversationSettings = ConversationSettings()
    backend: BackendSettings = BackendSettings()
    retries: RetrySettings = RetrySettings()
    schedule: ScheduleSettings = ScheduleSettings()
    alerts: AlertSettings = AlertSettings()
    dask: DaskSettings | None = None
    analysis: AnalysisSettings = AnalysisSettings()
    collect: CollectSettings | None = None
    redaction: RedactionSettings = RedactionSettings()
    report: ReportSettings = ReportSettings()
    sweep: SweepSettings = SweepSettings()
    # Simulators from `simgap tune` that `tuned` does not list. `load_study` sets them.
    _not_kept: frozenset[str] = frozenset()

    def simulators_to_run(self, named: str | None = None) -> list[str]:
        """A tuned simulator that the study has not kept runs only when a command names it."""
        return [name for name in self.simulators if name == named or name not in self._not_kept]

    @property
    def dask_for_builds(self) -> DaskSettings | None:
        """The cluster whose workers also read files and grade."""
        return self.dask if self.dask and not self.dask.simulation_only else None

    def outcome(self, name: str) -> OutcomeSettings:
        return self.outcomes.get(name) or OutcomeSettings(lower_is_better=False)

    def settings_of(self, role: Role, name: str) -> ModelSettings:
        settings = self.judge if role == "judge" else self.agents[name] if role == "agent" else self.simulators[name]
        assert settings is not None
        return settings

    @staticmethod
    def table_of(role: Role, name: str) -> str:
        """Where study.toml has those settings."""
        return {"agent": f"agents.{name}", "user": f"simulators.{name}", "judge": "judge"}[role]

    def players_of(self, role: Side, name: str) -> list[tuple[Side, str]]:
        """Itself, or the members of a blend."""
        members = self.simulators[name].mix if role == "user" else {}
        return [(role, one) for one in members or [name]]

    def to_run(self) -> Self:
        """Without the agents and simulators that are only described here."""
        agents = {name: agent for name, agent in self.agents.items() if not agent.recorded}
        simulators = {name: simulator for name, simulator in self.simulators.items() if not simulator.recorded}
        simulators = {name: one for name, one in simulators.items() if one.mix.keys() <= simulators.keys()}
        return self.model_copy(update={"agents": agents, "simulators": simulators})

    @field_validator("simulators")
    @classmethod
    def _no_own_baseline(cls, simulators: dict[str, SimulatorSettings]) -> dict[str, SimulatorSettings]:
        if own := [name for name, simulator in simulators.items() if simulator.baseline == name]:
            raise ValueError(f"{own[0]} is its own baseline")
        return simulators

    @field_validator("benchmark", "batches", "tuned", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("tasks", mode="before")
    @classmethod
    def _ids_as_text(cls, value: Any) -> Any:
        if value in ("all", "human"):
            return value
        if not (isinstance(value, list) and value and all(type(item) in (str, int) for item in value)):
            raise ValueError('must be "all", "human" or a list of task ids')
        return [str(item) for item in value]
