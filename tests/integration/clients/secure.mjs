// node-redis and ioredis, over TLS with a client certificate, as a user with limits.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import Redis from "ioredis";
import { createClient } from "redis";

async function exercise(client) {
    const large = "x".repeat(300000);
    assert.equal(await client.set("app:large", large), "OK");
    assert.equal(await client.get("app:large"), large);
    await assert.rejects(client.get("other"), /NOPERM/);
    await client.quit();
}

async function main(port, folder) {
    const [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map((name) => readFileSync(`${folder}/${name}`));
    const url = `rediss://app:secret@localhost:${port}`;
    await exercise(await createClient({ url, socket: { tls: true, ca, cert, key } }).connect());
    await exercise(new Redis(url, { tls: { ca, cert, key } }));
}

main(Number(process.argv[2]), process.argv[3]).then(() => console.log("done"));
