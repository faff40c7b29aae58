"""Small logs for tests, and the one curve that they give."""

from movielens_assets.signals import aggregate, load_groups


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_run(path, xs, ys, header="steps,y"):
    return write(path, header + "\n" + "".join(f"{x},{y}\n" for x, y in zip(xs, ys, strict=True)))


def curves_of(path, x=None):
    return {curve.signal: curve for curve in aggregate(load_groups(path), x)}


def points_of(path, signal="y", x=None):
    curve = curves_of(path, x)[signal]
    return dict(zip(curve.x.tolist(), curve.mean.tolist(), strict=True))
