import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { createClient } from "redis";

// Reads the key on each of these connections at once, and returns how many of the reads rebuilt it.
async function countBuilds(clients, key) {
    let builds = 0;
    const read = async (client) => {
        if ((await client.get(key)) !== null) return;
        builds++;
        await setTimeout(100);
        await client.set(key, "new", { expiration: { type: "EX", value: 9000 } });
    };
    await Promise.all(clients.map(read));
    assert.equal(await clients[0].get(key), "new");
    return builds;
}

async function main(port) {
    const socket = { host: "127.0.0.1", port, reconnectStrategy: false };
    const clients = await Promise.all(Array.from({ length: 8 }, () => createClient({ socket }).connect()));
    const fiveTasksEach = clients.flatMap((client) => Array(5).fill(client));

    assert.equal(await countBuilds(clients, "cold:1"), 1);
    // Tasks that share the first connection cannot wait for each other. All the other connections do wait.
    assert.ok((await countBuilds(fiveTasksEach, "cold:2")) <= 5);
    await clients[0].set("warm:1", "old", { expiration: { type: "EX", value: 3000 } });
    assert.equal(await countBuilds(fiveTasksEach, "warm:1"), 1);
    await Promise.all(clients.map((client) => client.close()));
}

main(Number(process.argv[2])).then(() => console.log("done"));
