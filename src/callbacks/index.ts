/** The callback API of the package node-zookeeper-client, on Zabra's client. */
import { createClient } from "./client.ts";
import { Exception } from "./exception.ts";
import { ACL, CreateMode, Event, Id, Permission, State } from "./records.ts";

export type { Client, Option } from "./client.ts";
export type { Stat } from "./records.ts";
export type { Transaction, TransactionResult } from "./transaction.ts";
export { ACL, CreateMode, createClient, Event, Exception, Id, Permission, State };

/** ES modules import that package by its default. */
export default { ACL, CreateMode, createClient, Event, Exception, Id, Permission, State };
