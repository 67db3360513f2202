"""Files as pathemb keeps them: safe writes, the rule for outputs, and the .pathemb format with its migrations."""
