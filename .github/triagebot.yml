# triagebot's settings for one repository. It reads this file from the default branch.
# Every key is optional, and each value that is not commented out is the default.

# A label that marks an issue as being about MPS. The bot looks at an issue again when one arrives.
trigger_labels: ["module: mps"]

# true: leave an issue alone until it has a trigger label, however plainly it is about MPS.
require_label: false

# The builds of a run that names none: reported, stable, nightly, or a version in quotes.
# builds: [reported, stable, nightly]

# One job and one verdict for each entry. Every entry also gets self-hosted, macOS and ARM64.
# runners:
#   - [m1, macos-14]
#   - [m4, macos-26]

# The label to set for a verdict. The bot takes off only those that it put on. `held` is a report that waits for /repro.
# Give it labels of its own, not those that the project keeps for people.
# verdict_labels:
#   reproducible: "repro: confirmed"
#   fixed_in_nightly: "repro: fixed"
#   fixed_in_stable: "repro: fixed"
#   needs_info: "repro: needs code"
#   held: "repro: needs approval"

# Packages that reports may import, besides the usual ones.
extra_packages: []

# true: run everything and post nothing. The comments that would have been posted are in the App's database.
shadow: false
