# From the repository's root: docker build --file deploy/Dockerfile --tag spectfarm .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/spectfarm && /opt/spectfarm/bin/pip install --no-cache-dir "/source[s3,formats]"

FROM python:3.12-slim
COPY --from=build /opt/spectfarm /opt/spectfarm
# One thread for each worker, and freed memory is kept for the next task.
ENV PATH=/opt/spectfarm/bin:$PATH \
    XDG_CACHE_HOME=/tmp/cache \
    OMP_NUM_THREADS=1 \
    MKL_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    NUMBA_NUM_THREADS=1 \
    MALLOC_TRIM_THRESHOLD_=1073741824 \
    MALLOC_MMAP_MAX_=0 \
    MALLOC_ARENA_MAX=1 \
    DASK_DISTRIBUTED__WORKER__MEMORY__TARGET=False \
    DASK_DISTRIBUTED__WORKER__MEMORY__SPILL=False \
    DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False
RUN useradd --uid 1000 --create-home spectfarm && install -d -o spectfarm /data
USER 1000
WORKDIR /data
CMD ["spectfarm", "--help"]
