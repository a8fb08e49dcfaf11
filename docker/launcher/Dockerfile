# The launcher, to run beside an agent framework. build.sh makes the context.
FROM scratch
COPY launcher egress-proxy sandbox-agent /usr/local/bin/
COPY ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/local/bin HOME=/var/lib/sallyport SALLYPORT_HOME=/var/lib/sallyport
# This also makes the directory, which SQLite needs.
WORKDIR /tmp
ENTRYPOINT ["launcher"]
CMD ["serve"]
