from triagebot.cli.main import main

main()
