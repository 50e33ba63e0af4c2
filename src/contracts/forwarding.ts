/** What a server passes on to the leader for its clients. docs/formats.md has the layout of each entry. */
export const Entry = { requests: 1, open: 2, claim: 3, touch: 4 } as const;
