# The small sandbox image, on a base from a registry. Where debootstrap is at
# hand, build.sh makes the same image without one.
FROM debian:bookworm-slim
COPY install.sh /install.sh
RUN sh /install.sh && rm /install.sh
CMD ["bash"]
