# Any glibc image with libstdc++, Python 3.11 or newer and its venv module will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY pyproject.toml constraints.txt README.md /source/
COPY operator /source/operator
# pip compiles the bytecode now, which a read-only root could not keep later.
RUN python3 -m venv /opt/dagrun \
 && /opt/dagrun/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source \
 && /opt/dagrun/bin/pip uninstall --yes pip setuptools \
 && ln -s /opt/dagrun/lib/python3*/site-packages/tzdata/zoneinfo /opt/dagrun/zoneinfo

FROM ${BASE}
COPY --from=build /opt/dagrun /opt/dagrun
# CEL reads time zones from TZDIR, and not every base has them.
ENV PATH=/opt/dagrun/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1 TZDIR=/opt/dagrun/zoneinfo
# A number, since the kubelet cannot tell from a name that the user is not root.
USER 65532:65532
# CEL is loaded at its first use, so a base that lacks its libraries would otherwise fail only in the cluster.
RUN python3 -c "from dagrun.definition.cel.expressions import compile_expression; compile_expression('1 < 2')"
ENTRYPOINT ["dagrun"]
CMD ["operator"]
