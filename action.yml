name: seqeval-cli
description: Score a tagger's predictions, write the job summary, keep the report, and fail the job on a bad score.
branding: {icon: check-circle, color: blue}

inputs:
  config:
    description: The TOML file of a release, for check. It takes the place of gold, pred, baseline, min and max.
  gold:
    description: PATH[:NAME] of the gold tags or spans. Without pred, a file that holds both.
  pred:
    description: PATH[:NAME] of the predictions. Several go on a line each.
  baseline:
    description: PATH[:NAME] of the predictions to compare with, such as the last release's. Its runs go on a line each.
  min:
    description: Lower bounds such as f1=0.9, one on each line.
  max:
    description: Upper bounds, one on each line.
  options:
    description: More options of the command, such as --strict --scheme IOB2. Quotes group words, and nothing is expanded or escaped.
  artifact:
    description: The name under which result.json and report.html are kept. Each use in a workflow needs its own.
    default: evaluation
  compile:
    description: Whether to build the C++, which takes about a minute and pays only on very large files.
    default: "false"

outputs:
  f1:
    description: The micro-averaged F1, as a fraction. It is the mean over several predictions, and with config that of the worst set.
    value: ${{ steps.evaluate.outputs.f1 }}
  worst:
    description: With config, the name of the set that fell most, or without baselines the one with the lowest F1.
    value: ${{ steps.evaluate.outputs.worst }}
  folder:
    description: Where result.json and report.html are.
    value: ${{ steps.evaluate.outputs.folder }}

# An expression in a script would be run as code, so every input goes through the environment.
# On a self-hosted runner, setup-python's Python finds its own library only by LD_LIBRARY_PATH. Each step sets that for
# itself, since the job's environment must stay as it is.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with: {python-version: "3.12", update-environment: false}

    - id: install
      name: Install seqeval-cli
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_COMPILE: ${{ inputs.compile }}
      run: |
        export LD_LIBRARY_PATH="${BASE_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$BASE_PYTHON" "$GITHUB_ACTION_PATH/.github/action.py" install

    - id: evaluate
      name: Evaluate
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHON: ${{ steps.install.outputs.python }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_GOLD: ${{ inputs.gold }}
        INPUT_PRED: ${{ inputs.pred }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_MIN: ${{ inputs.min }}
        INPUT_MAX: ${{ inputs.max }}
        INPUT_OPTIONS: ${{ inputs.options }}
      run: |
        export LD_LIBRARY_PATH="${BASE_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" "$GITHUB_ACTION_PATH/.github/action.py" evaluate

    - name: Keep the report
      if: ${{ !cancelled() && steps.evaluate.outputs.folder }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.evaluate.outputs.folder }}
