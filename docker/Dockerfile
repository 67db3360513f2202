FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /src/
COPY pathemb /src/pathemb
COPY plugins /src/plugins
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home pathemb
COPY docker/demo.sh /usr/local/bin/pathemb-neo4j-demo
USER pathemb
WORKDIR /home/pathemb
ENV NUMBA_CACHE_DIR=/home/pathemb/.cache/numba
# Compiles the kernels. The cache is for this kind of processor; another kind compiles its own on first use.
RUN pathemb demo \
    && pathemb train demo:// --predict Paper-Author --objective original -o /tmp/model \
    && pathemb train demo:// -o /tmp/model \
    && pathemb similar /tmp/model P1 \
    && pathemb convert demo:// /tmp/text && pathemb inspect /tmp/text \
    && rm -r /tmp/model /tmp/text
ENTRYPOINT ["pathemb"]
CMD ["demo"]
