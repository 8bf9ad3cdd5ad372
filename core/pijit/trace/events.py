"""What a trace holds. ``docs/trace-format.md`` describes the file.

Stored traces must keep opening, so a field is only ever added, at the end and with a default.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

# A reader refuses what lies beyond these, so that no arithmetic on a trace overflows.
Int = Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
Amount = Annotated[float, Meta(ge=-1e18, le=1e18)]
Count = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]

ACTIVITIES = ("plain", "library", "compiled", "dispatch", "compiling", "recording")
"""What a profile's time goes to. Dispatch is pijit's own work in a call, such as testing guards."""
PLAIN, LIBRARY, COMPILED, DISPATCH, COMPILING, RECORDING = ACTIVITIES


class Record(Struct, frozen=True):
    """A row of the ``records`` table. Ids count from 0 within each kind."""

    id: Int


class Origin(Record, frozen=True):
    """The files that a converted or merged trace was made from, and what they hold."""

    title: str
    counts: dict[str, Int | None] = {}
    """Those that the other records do not give. None if the files do not hold it."""
    lacks: dict[str, str] = {}
    """For each part that is missing, such as ``steps`` or ``tasks``, a sentence that says so."""
    notes: list[str] = []
    unknown: dict[str, Int] = {}
    """How many records of each kind were not understood or are not shown."""
    why_incomplete: str = ""
    holds: list[str] | None = None
    """The parts that the files do hold. None leaves that to ``lacks``."""


class Worker(Record, frozen=True):
    """One process of a trace that was merged from several."""

    name: str
    functions: list[Int]
    versions: dict[str, str]
    is_complete: bool


class SourceFile(Record, frozen=True):
    path: str
    text: str


class Span(Struct, frozen=True, array_like=True):
    """A stretch of source. Columns count characters from 0, and the end is exclusive."""

    file: Int
    line: Int
    end_line: Int
    column: Int | None = None
    end_column: Int | None = None


class Instruction(Struct, frozen=True, array_like=True):
    offset: Int
    name: str
    argument: str
    span: Span | None
    starts_block: bool


class Code(Record, frozen=True):
    """A function's bytecode. One that a reader adds has only a name and a span."""

    name: str
    span: Span
    slots: list[str]
    instructions: list[Instruction]


class Function(Record, frozen=True):
    """A jitted function."""

    name: str
    code: Int
    backend: str
    is_explored: bool = False
    """Whether it was captured only to be looked at, and never ran compiled."""


class Guard(Struct, frozen=True):
    """A condition under which a compile may be reused."""

    text: str
    span: Span
    step: Int


class Effect(Struct, frozen=True):
    """A side effect that a compile replays after its graph."""

    text: str
    span: Span
    step: Int


class Break(Struct, frozen=True):
    """A graph break: where capture stopped, and why."""

    reason: str
    message: str
    hints: list[str]
    stack: list[tuple[str, Span]]
    """The inlined calls, outermost first. The last is the break itself."""
    counted: bool
    callee: str | None = None


class FailedGuard(Struct, frozen=True):
    guard: str
    expected: str
    actual: str
    span: Span


class Miss(Struct, frozen=True):
    """Why an earlier compile did not fit a call."""

    compile: Int | None
    """None if it was made before the recording began, and has not run since."""
    failed: list[FailedGuard]


class Argument(Struct, frozen=True):
    """A real value that a frame started with."""

    name: str
    summary: str
    contents: list[str] = []


class Declined(Struct, frozen=True):
    """A ``loop`` that was not rolled, or a ``branch`` that did not join the graph, and why."""

    what: str
    message: str
    span: Span


class Compile(Record, frozen=True):
    """One capture, from a function's start or a resume point up to a break or the return."""

    function: Int
    call: Int
    code: Int
    resume_offset: Int | None
    """None at the start of a call."""
    failed: list[FailedGuard] | None
    """For a recompile, why the closest earlier compile did not fit."""
    steps: Int
    steps_cut: bool
    seconds: Amount
    guards: list[Guard]
    effects: list[Effect]
    stop: Break | None
    graph: Int | None
    generated: str
    """The Python that stands in for the captured instructions."""
    breaking_code: list[Instruction]
    """The bytecode that runs the breaking instruction and says where to resume."""
    was_cached: bool = False
    """Whether it was compiled before the recording began."""
    declined: list[Declined] = []
    misses: list[Miss] = []
    """For a recompile, each earlier compile of the same place, newest first."""
    generated_code: list[Instruction] = []
    """At a break, the bytecode of ``generated`` from where its guards have held."""
    arguments: list[Argument] = []
    """Only if values were asked for."""
    label: str = ""
    """Another compiler's name for it, shown in place of its call."""
    notes: list[str] = []
    other_stops: list[Break] = []
    """Another compiler may report several breaks in one compile."""
    locations: list[Span] = []
    """For a compile with no steps, the source spans that it names. Lines, kernels and guards then
    give places in this list where they would give steps. The first stands for no known line."""


class Fallback(Record, frozen=True):
    """A function that gave up compiling and ran as plain Python, or a compile that failed."""

    function: Int
    call: Int
    reason: str
    message: str
    span: Span


class Exit(Record, frozen=True):
    """Times that a graph handed a running loop to Python. Rows that agree otherwise add up."""

    compile: Int
    step: Int
    span: Span
    reason: str
    """in-python, interrupt, changed or failed-check."""
    message: str
    count: Int
    """It is 0 in the row that lists an exit as soon as it is compiled."""


class Suspicion(Record, frozen=True):
    """A floating-point flag that led to no warning, but made a graph run with value tests."""

    function: Int
    call: Int
    message: str
    span: Span


class Divergence(Record, frozen=True):
    """Where ``pijit.verify`` first saw a compiled call differ from NumPy."""

    function: int
    stage: str
    subject: str
    """The node or the part of the result, and the element."""
    span: Span
    expected: str = ""
    actual: str = ""
    """Only if values were asked for."""


class Stage(Struct, frozen=True):
    """One form of a graph. ``listing`` and ``data`` name blobs: its ``Line``s, and its JSON."""

    name: str
    listing: str
    data: str
    rewrites: list[tuple[Int, Int | None]] | None = None
    """For a pass, each node that it replaced and the replacement, or None for a removal."""
    rule: str = ""
    """For a pass, what it does."""
    role: str = ""
    """For another compiler's stage, which of pijit's it stands for. Its ``data`` may be empty,
    and its ``listing`` one string."""
    previous: str = ""
    """For another compiler's pass, the stage that it started from."""
    changes: Int | None = None
    """How many lines differ from that stage's. A reader that gives ``ops`` writes only 0 or 1."""
    notation: str = ""
    """For a listing that is one string, which reader's parser links it, such as ``fx``."""
    table: str = ""
    """The blob of the text in which that parser looks up source lines, if the dump has one here."""
    ops: Count | None = None
    """How many operations that string holds."""
    is_part: bool = False
    """Whether it is only a part of its function: one loop, or the end of a log that is cut off."""
    is_uncertain: bool = False
    """Whether an earlier pass, which the log does not show whole, may have made its changes."""


class Pass(Struct, frozen=True, array_like=True):
    """One run of a pass in another compiler's log. It may be a stage of many compiles, or none."""

    name: str
    function: str | None
    """None for a whole module."""
    changed: bool | None
    """None if the log cannot tell."""
    title: str
    """As the log spells it."""
    ops: Count
    """In all the functions, as each was last printed."""


FUNCTION, BLOCK, RESULTS = "function", "block", "results"
"""The kinds of line that have a node but are no operation."""


class Line(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One line of a stage's listing, with its links to the other stages."""

    text: str
    steps: tuple[Int, ...] = ()
    """The capture steps that the line comes from, or places in ``Compile.locations``."""
    node: Int | None = None
    kernel: Int | None = None
    op: str = ""
    """This and what follows describe a node of another compiler, whose text is not parsed again."""
    name: str = ""
    type: str = ""
    inputs: tuple[Int, ...] = ()
    key: str = ""
    """What a diff compares, if the text has numbers that are incidental."""
    depth: Int = 0
    """How many regions, such as functions and loop bodies, enclose the line. A region's header is
    the line before its first, and its closing bracket counts as inside it."""
    kind: str = ""
    """``FUNCTION``, ``BLOCK`` or ``RESULTS``, if the node is no operation."""
    targets: tuple[Int, ...] = ()
    """The nodes of the blocks that control may go to from here."""
    callers: tuple[Int, ...] = ()
    """The locations of the calls through which it was inlined."""
    reference: str = ""
    """Its reference to the source, if that could not be looked up."""
    is_inferred: bool = False
    """Whether its ``steps`` were worked out, and not read from the dump."""


class Kernel(Struct, frozen=True):
    """A group of fused ops that runs as a grid of tasks."""

    core: str
    ops: list[str]
    steps: list[Int]
    grid: Annotated[list[Int], Meta(max_length=64)]
    """In its first instance, and empty if the recorded call never ran it as tasks of its own."""
    node: Int | None = None
    """The control step that this stands for, if it is no kernel of the fused graph."""
    inside: list[Int] = []
    """For a serial task, the kernels that it runs."""
    name: str = ""
    """Another tool's name for it."""
    work: list[Amount] = []
    """In a real run, an estimate of the arithmetic that each of ``steps`` brings to the kernel."""


class Simulation(Struct, frozen=True):
    """What the simulated call showed as a whole."""

    why_cut: str = ""
    utilisation: list[Amount] = []
    """For each lane, the share of the makespan in which it held a task."""
    critical_path: list[Int] = []
    memory: list[tuple[Int, Int]] = []
    """Each cycle at which the bytes of live values in workspaces change, and the new total."""
    workspace_bytes: Int = 0
    instances: Int = 0
    stitches: Int = 0
    """Edges between instances."""
    dispatch: Int = 0
    """The cycles from a task's start to its first op, unless it stalls."""
    capacities: dict[str, Int] = {}
    """The bytes of each memory on a core."""
    has_values: bool = False


class Graph(Record, frozen=True):
    """A compile's graph, with its stages, its kernels and the totals of its schedule."""

    compile: Int
    name: str
    operations: Int
    host_ops: Int
    seconds: dict[str, Amount]
    stages: list[Stage]
    device: str
    lanes: list[str]
    kernels: list[Kernel]
    tasks: Int
    """Without hubs."""
    tasks_cut: bool
    makespan: Int
    simulation: Simulation | None = None
    code_was_cached: bool = False
    """Whether its machine code came from the disk cache."""
    replay: str = ""
    """The blob of its ``Replay``."""
    unit: str = "cycle"
    """Of its tasks' times: cycle, tick or ns."""
    clock: str = ""
    """For another tool's schedule, where its times come from."""
    is_deferred: bool = False
    """Whether the NPU's stages and schedule were left for a reader to make from the ``Replay``."""
    cpu_kernels: str = ""
    """On the native backend, the blob of its ``CpuKernel``s."""


class CpuKernel(Struct, frozen=True):
    """A part of a native graph that is timed as one, or the control program around them."""

    kind: str
    """``kernel``, ``loop``, ``host op``, ``routine``, ``draw`` or ``control program``."""
    kernel: Int | None
    """Its number in ``cpu_fused`` and in a ``Measurement``, unless it goes by its ``node``."""
    node: Int | None
    ops: list[str]
    steps: list[Int]
    code: list[tuple[Count, Count, tuple[Int, ...]]]
    """Runs of rows in the ``assembly`` stage: the first, how many, and the steps they serve."""
    why_scalar: str
    """The reason to give if its code has no vector instructions."""
    why_one_thread: str
    """Why it is always one task, if it is."""
    notes: list[str] = []
    """What else slows it."""


class Replay(Struct, frozen=True):
    """What it takes to schedule the recorded call again with no values."""

    device: dict[str, Any]
    symbols: dict[str, int]
    reads: dict[int, list[int]]
    """For each node that steers, the scalars that it read."""
    first_trips: dict[int, int] = {}
    """By the step of each loop, the program's number for its first trip in the graph."""
    cpu: dict[str, Any] | None = None
    """For a deferred graph that ran natively, the target of its tile programs for the CPU."""
    loop_notes: dict[int, str] = {}
    """With that, how each loop ran."""


class Step(Struct, frozen=True, array_like=True):
    """A frame just before one instruction. ``nodes`` counts the graph so far."""

    code: Int
    offset: Int
    callers: tuple[tuple[Int, Int], ...]
    """The code and offset of each inlined call, outermost first."""
    stack: tuple[str, ...]
    slots: tuple[str, ...]
    nodes: Int


class Call(Struct, frozen=True, array_like=True):
    """One call of a jitted function."""

    function: Int
    number: Int
    outcome: str
    """hit, compile, recompile or plain."""
    compiles: tuple[Int, ...]
    """The compiles that the call ran, in order."""
    raised: str = ""
    """The class of the exception that ended it."""


class Task(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One piece of a kernel on one lane, timed in the graph's unit. A hub has neither."""

    kernel: Int | None
    index: Int
    lane: Int | None
    ready: Int
    start: Int
    end: Int
    successors: list[Int]
    trip: tuple[Int, ...] = ()
    """The trip of each enclosing loop, outermost first, counted from 0."""
    cause: str = ""
    """What made it ready: data, copy-out, stitch, control or window."""
    released_by: Int | None = None
    queued_behind: Int | None = None
    """If it waited for a core, the task that then let go of one."""
    stall: Int = 0
    """Cycles spent waiting for the shared bandwidth."""
    is_silent: bool = False
    """A tail task or a dead-end hub, whose end resolves nothing."""
    wrap: Int | None = None
    """For the cube task of a wrap, the vector task that it was dispatched with."""
    profile: Int | None = None
    """Its place among the graph's profiles."""
    values: str = ""
    """The blob of its ``Tile``s, if those were asked for and fitted the budget."""
    node: Int | None = None
    """For another tool's task, the call that started it."""
    about: tuple[str, ...] = ()


class Stint(Struct, frozen=True, array_like=True):
    """One op of a tile program on one pipe. Cycles count from the task's first op."""

    op: Int
    trip: Int
    pipe: str
    start: Int
    end: Int


class Profile(Struct, frozen=True, array_like=True):
    """What tasks of equal cost share. Trips that only repeat the one before are left out."""

    stints: list[Stint]


class Tile(Struct, frozen=True, array_like=True):
    """The valid part of an op's result. One that ran many times has its first and its last."""

    kernel: Int
    op: Int
    dtype: str
    shape: tuple[Int, ...]
    data: str
    """The blob of its bytes, little-endian and in C order."""
    trip: tuple[Int, ...] = ()
    """As a task's, but with the loops that run inside a serial task."""
    times: Int = 0
    """How often the task ran the op. The first release wrote 0, and only the last result."""


class Instance(Struct, frozen=True, array_like=True):
    """One start of a function, or with None a single task of the control program."""

    function: Int | None
    first_task: Int
    tasks: Int
    symbols: dict[str, int]
    trip: tuple[Int, ...]


class Life(Struct, frozen=True, array_like=True):
    """One value's stay in a workspace, in cycles and bytes."""

    buffer: str
    start: Int
    end: Int
    size: Int
    task: Int
    """The first task that touched it."""
    node: Int | None


class Load(Struct, frozen=True, array_like=True):
    """What a kernel did in a real run, beside the most that one core of that machine can do."""

    runs: Count
    """Among the tasks that are listed, as is ``nanoseconds``."""
    nanoseconds: Count
    is_small: bool
    """Whether it has too little work to be offered to other threads."""
    why_unknown: str
    """Why the fields that follow are left out, if they are."""
    bytes: Amount = 0
    """The fewest that an average run must read and write. Like ``operations``, it is modelled."""
    operations: Amount = 0
    most_bytes: Amount = 0
    """A second, as measured on ``tested_bytes`` of memory."""
    most_operations: Amount = 0
    """A second, as measured, on numbers of the kernel's size."""
    tested_bytes: Count = 0


class Measurement(Record, frozen=True):
    """One real run of a graph on the CPU, in nanoseconds."""

    graph: Int
    call: Int
    threads: Int
    total: Int
    kernels: list[Kernel]
    """The CPU's, whose numbers are not the NPU's."""
    spent: list[Int]
    """By each kernel on all threads, also where the tasks are cut."""
    tasks: str
    """The blob of its ``Task``s, with threads for lanes."""
    tasks_cut: bool
    loads: list[Load] = []
    """For each of ``kernels``."""


class Input(Struct, frozen=True):
    """One array that a graph was given."""

    name: str
    dtype: str
    shape: tuple[Int, ...]
    data: str
    """The blob of its bytes, little-endian and in C order. Empty past the budget."""


class Statistic(Struct, frozen=True, array_like=True):
    """A summary of all that a node gave in one call. Extremes and mean are of the finite part."""

    node: Int
    count: Int
    low: float | None
    mean: float | None
    high: float | None
    nans: Int
    infinities: Int
    times: Int = 0
    """How often the node ran. The first release wrote 0."""


class NonFinite(Struct, frozen=True):
    """Where a NaN or an infinity first appeared."""

    kind: str
    node: Int
    op: str
    step: Int
    index: tuple[Int, ...]
    value: str
    operands: list[str]
    """Each operand's value at that element, or else its range."""
    visit: Int
    """In a loop, how many times the node had run before."""
    reaches_result: bool
    trip: tuple[Int, ...] | None = None
    """The trip of each enclosing loop, outermost first. The first release has only ``visit``."""


class Values(Record, frozen=True):
    """One call of a graph under NumPy: the first, or one that may give a NaN or an infinity."""

    graph: Int
    call: Int
    inputs: list[Input]
    statistics: str
    """The blob of its ``Statistic``s."""
    firsts: list[NonFinite]
    is_cut: bool
    """Whether the search ended here, so that the rest and later calls were not looked at."""
    why_unfinished: str = ""
    """What kept this call from reaching its results, if anything did."""
    last_trip: tuple[Int, ...] = ()
    """The trip in which that happened."""
    is_deferred: bool = False
    """Whether the statistics and the firsts were left for a reader to compute from the inputs."""
    is_clean: bool = False
    """Whether the real run was given no NaN, raised no flag, and had finite results."""


NO_ROOM = "its inputs did not fit the budget for values, which --budget sets"
"""The ``why_unfinished`` of a call that could not be searched at all."""


NAN, OVERFLOW = "NaN", "overflow"


class FirstError(Record, frozen=True):
    """The first NaN that a process made, or its first overflow."""

    kind: str
    span: Span
    visit: Count | None
    """Of the line's statement, from 1. None if the line's visits are not known."""
    is_compiled: bool = False
    operation: str = ""
    """As NumPy's warning names it. It is not known for compiled code."""
    library: str = ""
    """The package inside which it happened, if that was not on the line itself."""


class Visits(Record, frozen=True):
    """How often the lines of one file ran in all."""

    file: Int
    lines: list[tuple[Int, Count | None]]
    """Each line that starts a statement, with its visits, or None if those are not known."""
    calls: list[tuple[Int, Count | None]] = []
    """The same for the calls of each function, by its first line."""


class Scope(Record, frozen=True):
    """A function, class body or module of the user's that the profile has seen."""

    name: str
    span: Span


class Stack(Record, frozen=True):
    """A line of a scope, as it was reached through the user's own calls."""

    caller: Int | None
    """An earlier stack."""
    scope: Int
    line: Int


class Cost(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What one activity took at one stack, in one interval."""

    stack: Int | None
    """None if no thread was in the user's code."""
    activity: str
    """One of ``ACTIVITIES``."""
    nanoseconds: Count
    bytes: Count = 0
    """Of the data of the arrays that NumPy allocated."""
    library: str = ""
    """The package that the line called, or ``import``."""
    compile: Int | None = None
    """The compile that was running."""
    is_estimate: bool = False
    """Whether it is a part of a kernel's time, which other lines share by their estimated work."""


class Work(Struct, frozen=True, array_like=True):
    """What a compile's machine code did in one interval."""

    compile: Int
    runs: Count
    trips: Count
    """Of its outermost loops."""
    plain_nanoseconds: Count
    """An estimate, from counts and sizes, of the same work in plain Python."""


class Interval(Record, frozen=True):
    """A stretch of the profile. Its costs add up to its wall time, and so do its phases."""

    costs: list[Cost]
    phases: list[tuple[Count, list[Count]]]
    """For each short piece, its start in the profile and its nanoseconds in each activity."""
    samples: Count
    work: list[Work] = []
    aside: Count = 0
    """The nanoseconds of pijit's own before and after the program, which no cost has."""


class Decision(Record, frozen=True):
    """What ``python -m pijit`` did with a function or a loop."""

    name: str
    span: Span
    is_loop: bool
    plain: Count
    """The calls or trips that ran as plain Python."""
    compiled: Count
    """The calls, or the entries of the loop, that ran compiled."""
    reason: str
    """Why it stayed plain, if it did."""
    hint: str
    nanoseconds: Count
    """An estimate of one plain call or trip."""
