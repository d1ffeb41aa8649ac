from repro_runner.cli import main

main()
