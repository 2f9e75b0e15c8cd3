// Usage: cluster.mjs ioredis|node-redis PORT. Counts in many slots until its input ends, and fails on a wrong count.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import Redis from "ioredis";
import { createCluster } from "redis";

async function main() {
    const [library, port] = process.argv.slice(2);
    const cluster = library === "ioredis"
        ? new Redis.Cluster([{ host: "127.0.0.1", port: Number(port) }])
        : await createCluster({ rootNodes: [{ url: `redis://127.0.0.1:${port}` }] }).connect();

    let isOver = false;
    process.stdin.on("end", () => { isOver = true; }).resume();
    console.log("ready");

    const keys = Array.from({ length: 100 }, (_, index) => `${library}:${index}`);
    let round = 0;
    do {
        round++;
        assert.deepEqual(await Promise.all(keys.map((key) => cluster.incr(key))), keys.map(() => round));
        await sleep(100);
    } while (!isOver);
    console.log(`checked ${round}`);
    await (library === "ioredis" ? cluster.quit() : cluster.close());
}

main();
