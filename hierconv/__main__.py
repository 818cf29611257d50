"""`python -m hierconv`, which launchers such as torchrun need."""

from hierconv.cli import main

raise SystemExit(main())
