"""`deploy` in the Python client."""
import pytest

import slotdb


def test_a_deploy_keeps_data_unless_it_is_forced(db, tmp_path):
    path = tmp_path / "app.io"
    path.write_text("names := list", encoding="utf-8-sig")
    db.deploy(path)
    db.root.names.append("Ada")
    with pytest.raises(slotdb.Error, match="replaces 'names'") as refused:
        db.deploy(path)
    assert refused.value.details["report"]["replaced"] == ["names"]
    db.deploy(path, force=True)
    assert db.eval("names size") == 0
