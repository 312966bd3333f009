executable('driver', 'driver.c', dependencies: cli_dep)
executable('browsers', 'browsers.c', dependencies: cli_dep)
