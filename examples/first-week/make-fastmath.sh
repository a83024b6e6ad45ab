#!/bin/sh
# Makes the git repository `fastmath`, a plug-in that gives Inductor its own lowering of erf.
# Its branch `main` is right. Its branch `next` has three more commits, and one of them is wrong.
set -eu

git init --quiet --initial-branch main fastmath
cd fastmath

# With a fixed author and date, the commits have the same hashes on every machine.
export GIT_AUTHOR_NAME=fastmath GIT_AUTHOR_EMAIL=fastmath@example.com GIT_AUTHOR_DATE=2026-01-01T00:00:00Z
export GIT_COMMITTER_NAME=fastmath GIT_COMMITTER_EMAIL=fastmath@example.com GIT_COMMITTER_DATE=2026-01-01T00:00:00Z

commit() {
    git add --all
    git commit --quiet --no-gpg-sign --message "$1"
}

cat > pyproject.toml <<'END'
[build-system]
requires = ["setuptools>=61"]
build-backend = "setuptools.build_meta"

[project]
name = "fastmath"
version = "1.0"

# `import torch` calls this, as it does for Intel's extension.
[project.entry-points."torch.backends"]
fastmath = "fastmath:register"
END

cat > fastmath.py <<'END'
def register():
    import torch
    from torch._inductor.lowering import make_pointwise, register_lowering
    from torch._inductor.virtualized import ops

    def erf(x):
        return ops.erf(x)

    register_lowering(torch.ops.aten.erf.default)(make_pointwise(erf))
END
commit "Lower erf"

git switch --quiet --create next
echo "Lowerings for Inductor." > README.md
commit "Add a README"

sed -i 's/ops.erf(x)/ops.tanh(ops.mul(x, ops.constant(1.2, torch.float32)))/' fastmath.py
commit "Compute erf with tanh, which is faster"

sed -i 's/version = "1.0"/version = "1.1"/' pyproject.toml
commit "Release 1.1"

git switch --quiet main
