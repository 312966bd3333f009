core_sources += files('call_rules.c', 'lint.c', 'outline.c', 'query_rules.c', 'rules.c', 'syntax_rules.c')
