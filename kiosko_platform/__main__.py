from kiosko_platform.cli.main import main

main()
