# The small sandbox image, on a base from a registry. Where mmdebstrap is at
# hand, rootfs.sh makes the same files without one.
FROM debian:bookworm-slim
COPY packages trim.sh /
RUN apt-get -q update && DEBIAN_FRONTEND=noninteractive xargs apt-get -q -y --no-install-recommends install </packages && \
    sh /trim.sh && rm /packages /trim.sh
CMD ["bash"]
