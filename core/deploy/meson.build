core_sources += files(
  'changes.c',
  'file.c',
  'lobby.c',
  'plan.c',
  'referrers.c',
  'remaining_code.c',
  'trial.c',
  'trial_report.c',
)
