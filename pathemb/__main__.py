from pathemb.cli import main

main()
