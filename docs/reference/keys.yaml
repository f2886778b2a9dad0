# The prose of the reference. `make docs` checks these keys against the code, and writes the pages.

commands: |
  This page lists every argument. The [guides](../README.md#guides) show the commands at work, and
  [Packages](packages.md) says how to write a `SPEC`, a size and a duration.
pytest: The [plugin](../guides/testing.md) adds these flags to pytest.
settings: |
  `leaklab run`, `make report` and `snakemake` read these settings from `leaklab.yaml` in the working
  folder. The flags of the same names override them, and so does Snakemake's `--config`.
case: |
  [Add a case](../guides/adding-a-case.md) shows a whole file. An unknown key is an error. A plain
  number is a size in bytes or a duration in seconds, and either can have [a unit](packages.md#sizes-and-durations).
  [case.schema.json](../case.schema.json), which `leaklab list --schema` prints, gives the same keys to an editor.

headings:
  Bug: bug
  Fix: fix
  Environment: environments
  Arm: arms
  Patch: patches
  Edit: edits
  Comparison: comparisons
  Scale: scales
  Target: targets
  Sampling: sampling
  Limits: limits
  Build: build
  BuildLimits: The limits of a build
  Budget: budget
  Cache: caches
  OwnCounter: counters
  Ranking: ranking
  Newest: newest
  Figure: reported

models:
  Settings:
    cases: These names, tags or folders are run. With none, the cases tagged `default` are run, or all if none has that tag.
    targets: These targets are run. With none, each case runs on all of its own.
    arms: Only these arms are run, with any that they cannot do without. Cases that have none of them are left out.
    scale: The `quick` scale is the smallest that shows the bug, and `faithful` is the upstream report's.
    repeats: Each arm gets this many runs, in place of the case's own number.
    output: The report goes into this folder.
    extras: The arms that need these extras are run too.
  Case:
    title: One line names the bug on the pages.
    bug: This describes the bug, and links to its report.
    fix: This describes the fix, and links to it.
    question: This is [what is judged](../guides/adding-a-case.md#ask-another-question).
    script: This file in the case's folder is the program.
    sampling: This says what a step is, for a command or a script that has neither `step()` nor a loop.
    build: This [compiles the program](../guides/patching.md#compile-the-program-itself).
    counters: Each of these counters of the [line protocol](line-protocol.md) gets a chart beside the memory.
    environments: Each has a Python and packages. A case needs at least one, here or in `environments_file`.
    arms: These are the versions of the code under test. A case needs at least two.
    comparisons: Each names two arms, and gets a verdict.
    ranking: This [ranks several arms](../guides/comparing.md#keep-a-ranking-in-a-case) in one table.
    newest: This says how the [newest release](../guides/auditing.md#try-the-newest-releases) is tried.
    targets: The case runs on these, which are `llvm` (or `cpu`) and `cuda`. The default is `llvm` alone.
    scales: These are the sizes of the workload, which are `quick` and `faithful`.
    limits: These bound the whole process tree of each run.
    reported: These figures from the upstream report are shown beside ours.
  Arm:
    description: The page says this of the arm.
    variables: These environment variables override all others.
  Bug:
    url: This links to the bug's report.
    related: These link to other reports of it.
  Fix:
    url: This links to the fix.
  Build:
    limits: These bound the build's process tree.
  BuildLimits: &limits
    memory: All processes together may use this much.
    processes: There may be this many processes.
    time: It may take this long.
  Limits: *limits
  Cache:
    entries_per_step: Each step adds this many entries.
  Comparison:
    evidence: This says [how the two arms came about](../concepts/method.md#evidence).
    before: This arm has the bug.
    after: This arm has the fix.
    description: The page says this of the comparison.
  Edit:
    replace: This text takes its place.
  Environment:
    variables: The builds and runs in this environment get these environment variables.
  Figure:
    label: The page calls the figure this.
    value: This is upstream's figure, as a size.
    arm: Our figure is read from this arm.
    counter: Our figure is read from this counter.
  OwnCounter:
    label: The chart has this title.
    meaning: The page explains the counter with this.
  Ranking:
    arms: These arms are ranked. Outputs are compared with those of the first.
    description: The page says this of the ranking.
  Scale:
    repeats: Each arm gets this many runs.
    description: The page says this of the scale.
    variables: The runs at this scale get these environment variables.
  Target:
    variables: The builds and runs on this target get these environment variables.

json:
  about: |
    These formats are stable: later releases may add keys, and will not change the ones below. A key
    that does not apply is null or empty. Sizes are in bytes.
  sections:
    check:
      - about: |
          `check --json`, and `watch` and `judge` with one curve, print one object with these keys. After bad
          input, or if an environment cannot be built, it has only `format`, `"verdict": "error"` and `reason`.
        from: ["scripts.result:ScriptResult._arm_json", "commands.output.script:show"]
        elsewhere: [explanation]
        keys:
          verdict: It is `leak`, `no-leak`, `inconclusive` or `error`. For a peak or retention, an arm is `measured`.
          reason: This is the verdict in words.
          seconds_per_step: This is the length of a step, where the clock makes the steps.
          unseen: These counters could not be read.
          log_tail: This is the end of the program's output, after a failure.
          loop: This has the `line` and the `text` of the loop whose passes were the steps.
          kept_files: These [folders](../concepts/safety.md) hold what the runs wrote.
          notes: These sentences say what the runs left in shared memory.
          levels: For a peak or retention, this has each figure's bytes in each run.
          samples_file: The samples were written to this file.
      - about: "It also has `format`, which is 1, and these keys on growth:"
        from: ["tables.summary:growth_entry"]
        keys:
          steps: Every run finished this many steps.
          resource: This is the [counter](#tables) that grows most, without its `_bytes`, or else `references`.
          shape: This is the [shape of its curve](../concepts/method.md#the-shape-of-a-curve), such as `linear` or `flat`.
          rate: This has the growth `per_step`, its 95% interval from `low` to `high`, and its `unit`, which is `bytes` or `count`. A rate of memory is the sum over the counters that leak.
          detectable_per_step: After `no-leak`, this is the smallest leak that would have shown.
          proof: This is [why growth of memory is a leak](../concepts/method.md#why-growth-is-a-leak), such as `lost` or `holder`.
          lost_per_step: At least this much of the growth is [lost](../concepts/method.md#lost-or-held), and the rest is held. It is null where the scan could not tell.
          held_by: This names the [container that holds](../concepts/method.md#looking-inside) the growing memory.
          caches: Each bounded cache that was still filling has its `holder`, `entries`, `bound` and `full_bytes`.
          references: Each reference count that drifts has its `object` and its change `per_step`.
          garbage_per_step: A step leaves this much for the garbage collector.
          resident_growth: Resident memory grew by this much more than live memory did.
    verify:
      - about: "`verify --json` prints one object with `samples_file` and these keys:"
        from: ["scripts.result:ScriptResult.as_json"]
        elsewhere: [changes]
        keys:
          format: It is 1.
          verdict: This is the [verdict on the fix](../concepts/experiments.md#verdicts).
          reason: This is the verdict in words.
          share_removed: The fix removes this share of the problem, from 0 to 1.
          outputs: What the arms computed is the `same`, `different`, `unsure`, `unstable`, `not-compared` or `none`.
          question: It is `growth`, `peak` or `retention`.
          saving: For a peak or retention, this has the `value`, `low` and `high` of what the after arm saves.
          before: This is the before arm, with the keys of `check`.
          after: This is the after arm, with the keys of `check`.
      - about: "For a case, `verify --json` prints these keys instead:"
        from: ["verification.result:Verification.as_json"]
        keys:
          format: It is 1.
          verdict: This is the verdict on your change. Of two targets, it is the worse one.
          reason: This is the verdict in words.
          upstream: On each target, your change is `better` than upstream's fix, the `same`, `worse` or `unknown`. It is null where there is none to compare with.
          comparisons: These are as in [`summary.json`](#summaryjson). Their names are `your-fix` and `upstream-fix`.
          failures: These are as in `summary.json`.
    compare:
      - about: "`compare --json` prints one object with `format`, which is 1, and these keys:"
        from: ["tables.summary:ranking_entry"]
        keys:
          by: The arms are sorted by this figure.
          runs: Each arm had this many timed runs.
          steps: Each of those had this many steps.
          arms: These are the arms, the best first.
      - about: "An arm has the figures `growth`, `steady`, `peak` and `time`, each of which may be null, and these keys:"
        from: ["tables.summary:_ranked_arm"]
        keys:
          arm: This is the arm's name.
          problem: This says why the arm is not ranked.
          outputs: This is as in `verify`, against the first arm that was named.
      - about: "A figure has its `value`, its 95% interval from `low` to `high`, and these keys:"
        from: ["tables.summary:_place"]
        keys:
          unit: It is `bytes`, `count` or `seconds`.
          rank: This is one more than the number of arms that are better. It is null with one run, or if growth is undecided.
          tied: It is true if another arm has that rank.
    explain:
      - about: |
          `explain --json` prints the object of `check` or `verify`. Each arm also has an `explanation`, which
          is null if the arm was not traced, and otherwise has these keys:
        from: ["explain.explanation:Explanation.as_json"]
        keys:
          tool: It is `memray`, `tracemalloc` or `heaptrack`, or null if the traced run failed.
          summary: This says what the trace accounts for.
          bytes_per_step: All stacks together grow by this much.
          share_explained: That is this share of the measured rate.
          stacks: These are the stacks that grow, the largest first.
          types: These are the Python types that grow.
          handles: These are the handles that pile up.
      - about: "A stack has these keys:"
        from: ["store.traces:AllocationSite"]
        keys:
          bytes_per_step: It grows by this much.
          frames: Each frame has a `function`, a `file`, a `line`, and whether it is `native`. The outermost comes first.
          source: This is the text of its innermost line of Python.
      - about: "A type has these keys:"
        from: ["store.traces:GrowingType"]
        keys:
          name: This is the type's name.
          count_per_step: Its objects grow by this number.
          bytes_per_step: They grow by this size.
          held_by: This chain of references leads from a module to one of them.
      - about: "A handle has these keys:"
        from: ["store.traces:GrowingHandle"]
        keys:
          resource: It is `descriptors`, `threads`, `tasks`, `children` or `file_mappings`.
          what: This describes the handle, for example by its file.
          per_step: Such handles grow by this number.
          started_at: A thread or a task was started at this line.
      - about: "With two arms, the object also has `changes`. Each change has these keys:"
        from: ["explain.changes:SiteChange.as_json"]
        keys:
          status: The stack is `removed`, `reduced` or `new`, or it `remains`.
          before_per_step: This is its growth in the before arm, or null if it is not among that arm's 300 largest.
          after_per_step: This is its growth in the after arm.
          source: This is the text of its innermost line of Python.
          frames: These are its frames.
    bisect:
      - about: "`bisect --json` prints one object with these keys:"
        from: ["bisection.result:Bisection.as_json"]
        keys:
          format: It is 1.
          verdict: This is the [verdict of the search](../guides/bisecting.md).
          reason: This is the verdict in words.
          found: The leak began or ended in this version or commit.
          range: These two measured points lie on either side of the one change.
          moved: These other packages differ between those two, each as `[old, new]`.
          candidates: The range has this many points.
          measurements: This call measured that many of them.
          left_out: These releases were not searched, each with the reason.
          points: These are the points that were measured.
      - about: "A point has the keys on growth of [`check`](#check), and these:"
        from: ["bisection.result:Bisection._point_json"]
        keys:
          version: This is the version, or the commit's hash.
          subject: This is the commit's subject.
          verdict: It is as in `check`, or `not-run` if the point cannot be installed.
          reason: This is the verdict in words.
          skipped: It is true if the point told the search nothing.
          moved: These other packages differ from the point before.
          levels: For a peak or retention, this has each figure's bytes in each run.
    summary.json:
      - about: |
          A report's `summary.json` is `{"format": 1, "comparisons": [...], "rankings": [...], "failures": [...]}`.
          A ranking has its `case`, `scale` and `target`, and the keys of [`compare`](#compare). A comparison has these keys:
        from: ["tables.summary:comparison_entry"]
        keys:
          case: This is the case's name.
          target: It is `llvm` or `cuda`.
          scale: It is `quick` or `faithful`.
          name: This is the comparison's name in the case.
          question: This is the case's question.
          evidence: This says how the two arms came about.
          verdict: This is the [verdict on the fix](../concepts/experiments.md#verdicts).
          reason: This is the verdict in words, with its caveats.
          effect: This has both arms' figures in a few words, or the reason if nothing was decided.
          expected: The case expects this verdict.
          share_removed: The fix removes this share of the problem, from 0 to 1.
          threshold_bytes: This is the memory budget or the allowance.
          outputs: It is as in `verify`.
          compiled_only: It is true if cuda code was compiled, but not executed.
          before: This is the before arm.
          after: This is the after arm.
          controls: These are the arms that no comparison names.
          later_attempt: If an earlier result is shown, this has the `started`, `verdict` and `reason` of the attempt that did not replace it.
          newest: This is the finding on the newest release, which is the same for all comparisons of a cell.
      - about: "An arm has the keys on growth of [`check`](#check), and these:"
        from: ["tables.summary:_arm"]
        keys:
          arm: This is the arm's name.
          verdict: It is `leak`, `no-leak`, `measured`, `inconclusive`, `error` or `not-run`.
          reason: This is the verdict in words.
          runs: That many runs were made.
          share_explained: The arm's trace accounts for this share of its rate.
          held: For retention, this has the `value`, `low`, `high` and `unit` of what the arm holds.
          peak_bytes: For a peak or a memory budget, this has the peak of each run.
          passed_at_step: Each run that exceeded the memory budget did so in this step.
      - about: "`newest` has these keys:"
        from: ["tables.findings:NewestFinding"]
        keys:
          verdict: This is the verdict from the release with the bug to the newest one.
          reason: This is the verdict in words.
          package: This is the library's name.
          version: This version was measured.
          arm: This arm has that version.
          newer_release: This later release could not be installed.
      - about: "A failure is one run of the latest attempt, and has these keys:"
        from: ["tables.summary:_FAILURE_KEYS"]
        keys:
          case: This is the case's name.
          target: It is `llvm` or `cuda`.
          scale: It is `quick` or `faithful`.
          arm: This is the arm's name.
          repeat: This is the run's number, from 1.
          status: This says how it ended, such as `raised`, `memory-limit` or `timeout`.
          reason: This is the same in words.
          ready: It is true if the run got through its set-up.
          log_tail: This is the end of its output.
    changes.json:
      - about: |
          The file is `{"format": 1, "changes": [...]}`. Each change has the `case`, `scale` and `target` of its comparison, and these keys:
        from: ["report.changes_page:_entry"]
        keys:
          name: This is the comparison's name.
          change: It is `verdict`, `figures`, `only-first`, `only-second` or `same`.
          moves: These sentences say which figures moved.
          causes: These sentences say what else differs between the runs.
          first: This is the comparison in the first report, as in `summary.json`.
          second: This is the comparison in the second report.
    history.json:
      - about: |
          The file is `{"format": 1, "points": [...]}`. Each point is one comparison in one report, and has these keys:
        from: ["report.history:Entry"]
        keys:
          case: This is the case's name.
          scale: It is `quick` or `faithful`.
          target: It is `llvm` or `cuda`.
          name: This is the comparison's name.
          date: It was measured on this day, which has a time too if one day has several points.
          verdict: This is the verdict on the fix.
          compiled_only: It is true if cuda code was compiled, but not executed.
          arms: Each of `before`, `after` and `newest` has its `verdict`, `figure`, `garbage_bytes` and `version`.
          moves: These sentences say which figures moved since the point before.
          causes: These sentences say what else differs from the point before.
    Tables:
      - about: |
          `verdicts.csv` has a row for each comparison. Its columns `case`, `scale`, `target`, `name`, `question`,
          `evidence`, `verdict`, `expected`, `share_removed`, `threshold_bytes`, `outputs`, `compiled_only` and
          `reason` are those of `summary.json`. It also has these:
        from: ["tables.verdicts:_OF_THE_PAIR"]
        elsewhere: [name, question, evidence, verdict, expected, share_removed, threshold_bytes, outputs, compiled_only, reason]
        keys:
          counter: This counter shows the verdict best.
          measured: This is the reason without its caveats, if it has any.
          caveats: These are the caveats.
          only_arm: This arm was run alone, without the one to compare it with.
      - about: |
          Each arm has columns that start with `before_` or `after_`, and end in `arm`, `verdict`, `runs`, `steps`,
          `resource`, `shape`, `rate`, `rate_low`, `rate_high`, `rate_unit`, `detectable_rate`, `held_bytes` and
          `peak_bytes`. The newest release has `newest_version`, `newest_verdict` and `newest_reason`. Text that a
          spreadsheet would take for a formula starts with `'`, which `leaklab.load` removes.
      - about: |
          `samples.csv` has a row for each sample of each run. It starts with the columns `case`, `scale`, `target`,
          `arm`, `repeat`, `time_s`, `kind`, `step` and `phase`. The `kind` is `ready` after set-up, `phase` inside a
          step, `step` after a step, or `time` for a peak between those. A counter that the program reports by itself
          has a column that starts with `own_`. The other columns are these counters:
